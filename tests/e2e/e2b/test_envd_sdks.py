"""Commands, terminals and files through E2B's real SDKs."""

import os

import pytest

from support import machine, runtimes, templates, wait_until
from support.envd import Envd, output
from support.fixtures_e2b import E2B
from support.server import Server

SYNC = r"""
    import io, os, urllib.request
    import e2b

    def raises(kind, call, *arguments, **keywords):
        try:
            call(*arguments, **keywords)
        except kind as error:
            return error
        raise AssertionError(f"no {kind}")

    box = e2b.Sandbox.create(envs={"A": "1"}, request_timeout=600)
    run, files = box.commands.run, box.files

    done = run("echo $A $B $E2B_SANDBOX_ID; pwd >&2", envs={"B": "2"}, cwd="~")
    assert (done.stdout, done.stderr) == (f"1 2 {box.sandbox_id}\n", "/home/user\n"), done
    assert raises(e2b.CommandExitException, run, "exit 3").exit_code == 3
    raises(e2b.InvalidArgumentException, run, "true", cwd="/none", background=True)
    raises(e2b.AuthenticationException, run, "true", user="nemo")
    raises(e2b.TimeoutException, run, "sleep 600", timeout=1)

    cat = run("head -n 1", background=True, stdin=True, envs={"C": "3"}, timeout=0)
    (listed,) = [p for p in box.commands.list() if p.pid == cat.pid]
    assert (listed.args[-1], listed.envs) == ("head -n 1", {"C": "3"}), listed
    cat.disconnect()
    box.pause(request_timeout=600)
    again = e2b.Sandbox.connect(box.sandbox_id, request_timeout=600).commands.connect(cat.pid)
    box.commands.send_stdin(cat.pid, "h\u00e9\n")
    assert again.wait().stdout == "h\u00e9\n"
    assert not box.commands.kill(cat.pid)
    sleeper = run("sleep 600", background=True)
    assert sleeper.kill()
    assert raises(e2b.CommandExitException, sleeper.wait).exit_code == -1

    shown, terminal = [], box.pty.create(e2b.PtySize(rows=24, cols=80))
    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=shown.append)
    assert b"30 100" in b"".join(shown), shown

    assert files.make_dir("a/b") and not files.make_dir("a/b")
    watch, data = files.watch_dir("a", recursive=True), os.urandom(1 << 20)
    assert files.write("a/b/f", io.BytesIO(data)).path == "/home/user/a/b/f"
    seen = [(event.name, event.type.value) for event in watch.get_new_events()]
    assert seen == [("b/f", "create"), ("b/f", "chmod"), ("b/f", "write")], seen
    watch.stop()
    assert files.read("a/b/f", format="bytes") == data
    written = files.write_files([{"path": f"a/{n}", "data": n} for n in "xy"])
    assert [entry.name for entry in written] == ["x", "y"]
    run("ln -s x a/link")
    assert [entry.name for entry in files.list("a", depth=2)] == ["b", "f", "link", "x", "y"]
    assert files.get_info("a/link").symlink_target == "/home/user/a/x"
    moved = files.rename("a/y", "c/d/z")
    assert (moved.owner, moved.size, moved.permissions) == ("user", 1, "-rw-r--r--"), moved
    url = box.download_url("c/d/z", use_signature_expiration=600)
    assert urllib.request.urlopen(url).read() == b"y"
    files.remove("a"), files.remove("a")
    assert not files.exists("a")
    raises(e2b.FileNotFoundException, files.read, "a/x")
    assert box.is_running() and box.kill() and not box.is_running()
"""

GIT = r"""
    box = e2b.Sandbox.create()
    box.git.init("/home/user/r", initial_branch="main")
    box.files.write("r/f", "text")
    box.git.add("/home/user/r")
    box.git.commit("/home/user/r", "first", author_name="A", author_email="a@example.com")
    box.git.clone("/home/user/r", "/home/user/s")
    assert box.git.status("/home/user/s").is_clean and box.files.read("s/f") == "text"
"""

ASYNC = r"""
    import asyncio

    async def main():
        box = await e2b.AsyncSandbox.create()
        results = await asyncio.gather(*(box.commands.run(f"echo {n}") for n in range(8)))
        assert [int(result.stdout) for result in results] == [*range(8)]
        lines, changes = asyncio.Queue(), asyncio.Queue()
        cat = await box.commands.run("cat", background=True, stdin=True, on_stdout=lines.put)
        await box.commands.send_stdin(cat.pid, "line")
        assert await lines.get() == "line" and await cat.kill()
        watch = await box.files.watch_dir("~", changes.put_nowait)
        await box.files.write("f", "text")
        assert (await changes.get()).name == "f" and await box.files.read("f") == "text"
        await watch.stop()

    asyncio.run(main())
"""

JAVASCRIPT = r"""
    import assert from 'node:assert/strict'
    import { Sandbox, CommandExitError, FileNotFoundError, TimeoutError } from 'e2b'

    const box = await Sandbox.create(), { commands, files, pty } = box
    assert.equal((await commands.run('echo $A', { envs: { A: 'é' } })).stdout, 'é\n')
    await assert.rejects(commands.run('exit 3'), CommandExitError)
    await assert.rejects(commands.run('sleep 600', { timeoutMs: 1000 }), TimeoutError)
    const cat = await commands.run('cat', { background: true, stdin: true })
    const second = await commands.connect(cat.pid)
    await cat.sendStdin('bo')
    const input = commands.streamInput(cat.pid)
    await input.send('th')
    await input.close()
    await cat.closeStdin()
    assert.deepEqual([(await cat.wait()).stdout, (await second.wait()).stdout], ['both', 'both'])
    assert.equal(await commands.kill(cat.pid), false)

    let shown = ''
    const onData = (data) => { shown += Buffer.from(data) }
    const terminal = await pty.create({ cols: 91, rows: 17, onData })
    await pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
    await terminal.wait()
    assert.match(shown, /17 91/)

    let onChange
    const changed = new Promise((resolve) => { onChange = resolve })
    const watch = await files.watchDir('~', onChange, { includeEntry: true })
    await files.write('f', 'text', { gzip: true })
    assert.equal((await changed).entry.path, '/home/user/f')
    await watch.stop()
    await files.write([{ path: 'd/a', data: 'a' }, { path: 'd/b', data: new Blob(['b']) }])
    assert.deepEqual((await files.list('d')).map((entry) => entry.name), ['a', 'b'])
    await assert.rejects(files.getInfo('none'), FileNotFoundError)
    const body = new FormData()
    body.append('file', new Blob(['signed']), 'ignored')
    assert.ok((await fetch(await box.uploadUrl('s'), { method: 'POST', body })).ok)
    assert.equal(await files.read('s') + await files.read('f'), 'signedtext')
    await box.kill()
    assert.equal(await box.isRunning(), false)
"""


def test_python(e2b, sdk):
    machine.need("git", machine.SYSTEM_PATH)
    e2b.python(sdk, SYNC + GIT + ASYNC)


def test_javascript(e2b):
    e2b.javascript(JAVASCRIPT)


@pytest.fixture
def in_microvms(stage, resolver, prepared_kernel, tmp_path):
    root = templates.busybox_root(tmp_path / "root")
    templates.add_programs(root, "/usr/bin/bash")
    with runtimes.lab(stage, os.geteuid(), resolver) as lab:
        try:
            lab.use("qemu", root, lambda: prepared_kernel)
            server = Server(lab, "--template-alias", f"base={runtimes.TEMPLATE}")
            yield E2B(server)
            server.close()
        finally:
            lab.finish()


@pytest.mark.vm
def test_in_a_microvm(in_microvms):
    in_microvms.python("new", SYNC)


@pytest.mark.vm
@pytest.mark.soak
def test_a_reader_that_stalled_before_a_suspend_holds_up_no_other(in_microvms):
    def is_held_up():
        counts = envd.sh("cat count; sleep 2; cat count").split()
        return len(counts) == 2 and counts[0] == counts[1]

    envd, api = Envd(in_microvms), in_microvms.api
    envd.sh("touch count")
    with envd.start("while head -c 65536 /dev/zero; do echo $((++n)) >count; done") as stalled:
        pid = next(stalled)["start"]["pid"]
        wait_until(is_held_up, "every buffer to fill")
        assert api.post(f"/sandboxes/{envd.id}/pause").status_code == 204
        assert api.post(f"/sandboxes/{envd.id}/connect", json={"timeout": 300}).status_code == 201
        with envd.connect(pid=pid) as events:
            assert output([next(events), next(events)])
        assert list(stalled)[-1]["error"]["code"] == "unavailable"
