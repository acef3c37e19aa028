"""One Jupyter kernel: a process, and the channels to it."""

import contextlib
import queue
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import zmq
from jupyter_client.kernelspec import NoSuchKernel
from jupyter_client.manager import AsyncKernelManager

POLL_S = 0.1
START_S = 300
INTERRUPT_AGAIN_S = 2
# A kernel drops what its reader has no room for, rather than wait.
BACKLOG_MESSAGES = 1_000_000

Message = dict[str, Any]


class KernelError(Exception):
    """The kernel did not start, or has ended."""


class Kernel:
    def __init__(self, name: str) -> None:
        self.name = name
        self.manager = AsyncKernelManager(kernel_name=name)
        self.client: Any = None
        self.stopped = False

    async def start(self, cwd: str) -> None:
        try:
            await self.manager.start_kernel(
                cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
            )
        except NoSuchKernel:
            raise KernelError(f"this template has no kernel called {self.name}") from None
        except OSError as error:
            raise KernelError(f"the {self.name} kernel did not start: {error}") from None
        self.client = self.manager.client()
        self.client.context.setsockopt(zmq.RCVHWM, BACKLOG_MESSAGES)
        self.client.context.setsockopt(zmq.RECONNECT_IVL, 10)
        self.client.start_channels(stdin=False, hb=False, control=False)
        await self.await_subscription()

    async def await_subscription(self) -> None:
        """What a kernel publishes is lost until our subscription has reached it."""
        deadline = time.monotonic() + START_S
        self.client.kernel_info()
        while time.monotonic() < deadline:
            if await self.receive(self.client.get_shell_msg) is None:
                continue
            if await self.receive(self.client.get_iopub_msg) is not None:
                return
            self.client.kernel_info()
        raise KernelError(f"the {self.name} kernel has not answered in {START_S} seconds")

    async def alive(self) -> bool:
        return not self.stopped and bool(await self.manager.is_alive())

    async def receive(self, channel: Callable[..., Any]) -> Message | None:
        try:
            message: Message = await channel(timeout=POLL_S)
        except queue.Empty:
            if not await self.alive():
                raise KernelError(
                    "the context was restarted or removed"
                    if self.stopped
                    else f"the {self.name} kernel has exited, or was killed for lack of memory"
                ) from None
            return None
        return message

    async def run(
        self, code: str, abandoned: Callable[[], bool], silent: bool = False
    ) -> AsyncIterator[Message]:
        """Yields what the code publishes, and interrupts it once it is abandoned."""
        request = self.client.execute(
            code, silent=silent, store_history=not silent, allow_stdin=False, stop_on_error=False
        )
        # A kernel ignores an interrupt that comes before the code has begun.
        interrupt_at = time.monotonic() + POLL_S
        while True:
            message = await self.receive(self.client.get_iopub_msg)
            if message is not None and message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    break
                yield message
            if abandoned() and time.monotonic() >= interrupt_at and await self.alive():
                await self.manager.interrupt_kernel()
                interrupt_at = time.monotonic() + INTERRUPT_AGAIN_S
        while await self.client.shell_channel.msg_ready():
            await self.client.get_shell_msg()

    async def kill(self) -> None:
        """Ends the process and its group. A run that is under way then fails."""
        self.stopped = True
        with contextlib.suppress(RuntimeError, ProcessLookupError):
            await self.manager.signal_kernel(9)

    async def close(self) -> None:
        """For when nothing else is using it."""
        self.stopped = True
        if self.client is not None:
            self.client.stop_channels()
        if self.manager.has_kernel:
            await self.manager.shutdown_kernel(now=True)
