"""A sandbox's life through a Python SDK, sync and async. Its argument says if memory is copied."""

import asyncio
import inspect
import sys

import e2b
from e2b import SandboxQuery, SandboxState

COPIES_MEMORY = sys.argv[1] == "memory"
KINDS = [getattr(e2b, name) for name in sys.argv[2:]]


async def do(result):
    return await result if inspect.isawaitable(result) else result


async def refused(error, call, *arguments, **keywords):
    try:
        await do(call(*arguments, **keywords))
    except error as caught:
        return str(caught)
    raise AssertionError(f"{call} did not raise {error}")


async def sh(box, command):
    return (await do(box.commands.run(command, timeout=0))).stdout.strip()


async def pids(box):
    return [process.pid for process in await do(box.commands.list())]


async def listed(kind, **query):
    pages, found = kind.list(SandboxQuery(**query), limit=1), []
    while pages.has_next:
        found += [info.sandbox_id for info in await do(pages.next_items())]
    return found


async def life(kind):
    labels = {"kind": kind.__name__, "a&b=c %41": "é +%2F&"}
    box = await do(kind.create(timeout=900, metadata=labels, envs={"GREETING": "hi"}))
    name = box.sandbox_id
    assert await sh(box, "echo $GREETING $E2B_SANDBOX $E2B_SANDBOX_ID") == f"hi true {name}"

    info = await do(box.get_info())
    assert (info.metadata, info.state) == (labels, SandboxState.RUNNING)
    await do(kind.connect(name, timeout=600))
    assert (await do(box.get_info())).end_at == info.end_at
    await do(box.set_timeout(800))
    shortened = (await do(box.get_info())).end_at
    await do(kind.connect(name, timeout=1800))
    assert shortened != info.end_at < (await do(box.get_info())).end_at

    (metrics,) = await do(box.get_metrics())
    assert 0 < metrics.mem_used < metrics.mem_total
    assert 0 < metrics.disk_total >= metrics.disk_used

    sleeper = await do(box.commands.run("exec sleep 3600", background=True, timeout=0))
    await do(sleeper.disconnect())
    await do(box.files.write("kept", "before"))
    await do(box.pause())
    assert not await do(box.is_running())
    assert await listed(kind, metadata=labels, state=[SandboxState.PAUSED]) == [name]
    assert await listed(kind, metadata=labels, state=[SandboxState.RUNNING]) == []
    again = await do(kind.connect(name))
    assert await pids(again) == await pids(box) == [sleeper.pid]

    snapshot = await do(box.create_snapshot(name="saved"))
    assert snapshot.names == ["saved"]
    assert await do(kind.list_snapshots(sandbox_id=name).next_items()) == [snapshot]
    await do(box.files.write("kept", "after"))
    copy = await do(kind.create("saved", metadata=labels))
    assert await sh(copy, "echo $(cat kept) $E2B_SANDBOX_ID") == f"before {copy.sandbox_id}"
    assert await pids(copy) == [sleeper.pid] * COPIES_MEMORY
    assert await listed(kind, metadata=labels) == [copy.sandbox_id, name]
    assert await do(kind.delete_snapshot(snapshot.snapshot_id))
    assert not await do(kind.delete_snapshot(snapshot.snapshot_id))

    if hasattr(box, "fork"):
        (fork,) = await do(box.fork())
        assert await sh(fork, "echo $(cat kept) $E2B_SANDBOX_ID") == f"after {fork.sandbox_id}"
        assert await pids(fork) == [sleeper.pid] * COPIES_MEMORY
        await do(fork.kill())
        await do(box.pause(keep_memory=False))
        await do(box.connect())
        assert (await pids(box), await sh(box, "cat kept")) == ([], "after")

    assert await do(copy.kill())
    assert await do(box.kill())
    assert not await do(box.kill())
    assert not await do(box.is_running())
    assert not await do(again.is_running())
    await refused(e2b.SandboxNotFoundException, kind.connect, name)
    await refused(e2b.AuthenticationException, kind.create, api_key="e2b_" + "0" * 64)
    said = await refused(e2b.SandboxException, kind.create, "code-interpreter-v1")
    assert "airlock template build code-interpreter-v1" in said, said


for each in KINDS:
    asyncio.run(life(each))
