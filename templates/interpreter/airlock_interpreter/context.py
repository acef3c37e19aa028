"""A context: a language, a folder, and a kernel that runs one piece of code at a time."""

import asyncio
import os
import uuid
from collections.abc import Mapping
from typing import Protocol

from . import events
from .kernel import Kernel, KernelError
from .languages import Language


class Caller(Protocol):
    gone: bool

    async def send(self, event: events.Event) -> None: ...


class Context:
    def __init__(self, language: Language, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self.kernel: Kernel | None = None
        self.turn = asyncio.Lock()
        self.removed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language.name, "cwd": self.cwd}

    async def start(self) -> None:
        async with self.turn:
            await self.ready_kernel()

    async def stop(self) -> None:
        if self.kernel is not None:
            await self.kernel.kill()
        async with self.turn:
            if self.kernel is not None and self.kernel.stopped:
                await self.drop_kernel()

    async def execute(self, code: str, variables: Mapping[str, str], caller: Caller) -> None:
        async with self.turn:
            if caller.gone:
                return
            try:
                kernel = await self.ready_kernel()
                await self.set_variables(kernel, variables)
                async for message in kernel.run(code, lambda: caller.gone):
                    if event := events.translate(message):
                        await caller.send(event)
                await self.set_variables(kernel, {name: os.getenv(name) for name in variables})
            except KernelError as error:
                await self.drop_kernel()
                await caller.send(events.error("KernelError", str(error)))

    # The rest are for whoever has the turn.

    async def ready_kernel(self) -> Kernel:
        if self.kernel is not None and await self.kernel.alive():
            return self.kernel
        await self.drop_kernel()
        if self.removed:
            raise KernelError("the context was removed")
        kernel = self.kernel = Kernel(self.language.kernel)
        try:
            await kernel.start(self.cwd)
            if self.language.copies_environment:
                await self.set_variables(kernel, os.environ)
        except KernelError:
            await self.drop_kernel()
            raise
        return kernel

    async def drop_kernel(self) -> None:
        kernel, self.kernel = self.kernel, None
        if kernel is not None:
            await kernel.close()

    async def set_variables(self, kernel: Kernel, variables: Mapping[str, str | None]) -> None:
        if variables:
            code = "\n".join(self.language.variable(*pair) for pair in variables.items())
            async for _ in kernel.run(self.language.block % code, lambda: False, silent=True):
                pass
