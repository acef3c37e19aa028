"""The routes. Callers are authenticated outside the sandbox, by the server."""

import asyncio
import contextlib
import json
import os
import socket
from typing import Any, NoReturn

from jupyter_client.jsonutil import json_default
from tornado.httpserver import HTTPServer
from tornado.iostream import StreamClosedError
from tornado.web import Application, Finish, RequestHandler

from . import events, languages
from .context import Context
from .kernel import KernelError

HOME = "/home/user"
KEEPALIVE_S = 5


class Contexts:
    def __init__(self) -> None:
        self.all: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}

    def default(self, language: languages.Language) -> Context:
        """Its kernel starts when it is first needed."""
        context = self.defaults.get(language.name)
        if context is None or context.removed:
            context = self.defaults[language.name] = Context(language, HOME)
            self.all[context.id] = context
        return context


class Handler(RequestHandler):
    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts

    def refuse(self, status: int, message: str) -> NoReturn:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise Finish(message.encode(errors="replace"))

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(value))

    def fields(self, **kinds: type) -> list[Any]:
        """The body's fields of those names. One that is absent or null is empty."""
        try:
            body = json.loads(self.request.body or "{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            self.refuse(400, "the body must be a JSON object")
        for name, kind in kinds.items():
            if not isinstance(body.get(name), kind | None):
                self.refuse(400, f"{name} must be {'a string' if kind is str else 'an object'}")
        return [body.get(name) or kind() for name, kind in kinds.items()]

    def language(self, name: str) -> languages.Language:
        known = ", ".join(languages.LANGUAGES)
        return languages.find(name) or self.refuse(400, f"language must be one of {known}")

    def context(self, id: str) -> Context:
        return self.contexts.all.get(id) or self.refuse(404, f"context {id} was not found")

    async def start(self, context: Context) -> None:
        try:
            await context.start()
        except KernelError as error:
            self.refuse(400, str(error))


class Health(Handler):
    def get(self) -> None:
        self.answer("OK")


class Execute(Handler):
    def prepare(self) -> None:
        self.gone = False
        # Tornado wakes only the last of those who wait for a flush.
        self.sending = asyncio.Lock()

    def on_connection_close(self) -> None:
        self.gone = True

    async def send(self, event: events.Event) -> None:
        async with self.sending:
            if not self.gone:
                self.write(json.dumps(event, default=json_default) + "\n")
                with contextlib.suppress(StreamClosedError):
                    await self.flush()

    async def post(self) -> None:
        code, id, name, variables = self.fields(
            code=str, context_id=str, language=str, env_vars=dict
        )
        if id and name:
            self.refuse(400, "give context_id or language, but not both")
        for key, value in variables.items():
            if not isinstance(value, str) or not key or "=" in key or "\0" in key + value:
                self.refuse(400, f"env_vars: {key!r} must be a variable's name, with a string")
        context = self.context(id) if id else self.contexts.default(self.language(name))

        self.set_header("Content-Type", "application/x-ndjson")
        self.flush()
        run = asyncio.create_task(context.execute(code, variables, self))
        while not (await asyncio.wait([run], timeout=KEEPALIVE_S))[0]:
            await self.send({"type": "keepalive"})
        await run
        await self.send({"type": "end_of_execution"})


class ContextList(Handler):
    def get(self) -> None:
        self.answer([context.describe() for context in self.contexts.all.values()])

    async def post(self) -> None:
        name, cwd = self.fields(language=str, cwd=str)
        context = Context(self.language(name), os.path.join(HOME, cwd) if cwd else HOME)
        if not os.path.isdir(context.cwd):
            self.refuse(400, f"cwd: there is no folder {context.cwd}")
        await self.start(context)
        self.contexts.all[context.id] = context
        self.answer(context.describe())


class OneContext(Handler):
    async def delete(self, id: str) -> None:
        context = self.context(id)
        context.removed = True
        del self.contexts.all[id]
        await context.stop()
        self.answer(None)


class Restart(Handler):
    async def post(self, id: str) -> None:
        context = self.context(id)
        await context.stop()
        await self.start(context)
        self.answer(None)


ROUTES = {
    "/health": Health,
    "/execute": Execute,
    "/contexts": ContextList,
    "/contexts/([^/]+)": OneContext,
    "/contexts/([^/]+)/restart": Restart,
}


async def run_service(listener: socket.socket) -> None:
    contexts = Contexts()
    python = contexts.default(languages.LANGUAGES["python"])
    contexts.default(languages.LANGUAGES["javascript"])
    routes = [(path, handler, {"contexts": contexts}) for path, handler in ROUTES.items()]
    HTTPServer(Application(routes, log_function=lambda _: None)).add_socket(listener)
    # If it fails, so will the first run, which has somebody to tell.
    with contextlib.suppress(KernelError):
        await python.start()
    await asyncio.Event().wait()


def serve(listener: socket.socket) -> None:
    listener.setblocking(False)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    asyncio.run(run_service(listener))
