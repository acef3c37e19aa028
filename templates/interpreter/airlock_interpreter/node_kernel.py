"""A Jupyter kernel for JavaScript and TypeScript, which cells.js runs in Node."""

import codecs
import contextlib
import json
import os
import queue
import select
import socket
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from traitlets import Bool

CHUNK = 1 << 20  # more than a pipe holds
ENDED = {"ename": "Exit", "evalue": "Node has ended, and its state is lost", "traceback": []}


class Node:
    """Its output is read at all times, so that what a cell leaves running is never held up."""

    def __init__(self, on_output: Callable[[str, str], None]) -> None:
        self.link, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                ["node", Path(__file__).with_name("cells.js"), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )
        self.on_output = on_output
        self.outcomes: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self.relay, daemon=True).start()

    def relay(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")
        pipes = {"stdout": self.process.stdout, "stderr": self.process.stderr}
        streams = {
            pipe.fileno(): (name, decoder("replace")) for name, pipe in pipes.items() if pipe
        }
        with contextlib.suppress(OSError), self.link.makefile("rb") as link:
            while True:
                # Output is written before the outcome, so select() shows it no later.
                ready = select.select([*streams, link.fileno()], [], [])[0]
                for fd in streams.keys() & ready:
                    name, text = streams[fd]
                    if data := os.read(fd, CHUNK):
                        self.on_output(name, text.decode(data))
                    else:
                        del streams[fd]
                if link.fileno() in ready:
                    if not (line := link.readline()).endswith(b"\n"):
                        break
                    self.outcomes.put(json.loads(line))
        self.process.kill()
        self.process.wait()
        self.outcomes.put({"error": ENDED})

    def run(self, code: str, typed: bool) -> dict[str, Any]:
        with contextlib.suppress(OSError):
            self.link.sendall(json.dumps({"code": code, "typed": typed}).encode() + b"\n")
        return self.outcomes.get()


class NodeKernel(Kernel):
    implementation = "airlock"
    implementation_version = "1"
    banner = "Node"
    language_info: ClassVar = {"name": "javascript", "mimetype": "text/javascript"}
    typed = Bool(False, help="Whether every cell is TypeScript").tag(config=True)
    node: Node | None = None

    def pre_handler_hook(self) -> None:
        """An interrupt goes to the whole group, and is for Node to act on."""

    def post_handler_hook(self) -> None:
        pass

    def publish(self, kind: str, **content: Any) -> None:
        self.send_response(self.iopub_socket, kind, content)

    async def do_execute(self, code: str, silent: bool, *_: Any, **__: Any) -> dict[str, Any]:
        if self.node is None or self.node.process.poll() is not None:
            self.node = Node(lambda name, text: self.publish("stream", name=name, text=text))
        outcome = self.node.run(code, self.typed)
        count = {"execution_count": self.execution_count}
        if "error" in outcome:
            self.publish("error", **outcome["error"])
            return {"status": "error", **outcome["error"], **count}
        if "text" in outcome and not silent:
            bundle = {"text/plain": outcome["text"]}
            self.publish("execute_result", data=bundle, metadata={}, **count)
        return {"status": "ok", "payload": [], "user_expressions": {}, **count}


IPKernelApp.launch_instance(kernel_class=NodeKernel)
