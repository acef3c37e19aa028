import asyncio
import io

from e2b import AsyncVolume, Sandbox, Volume

volume = Volume.create("data")
assert [v.name for v in Volume.list()] == ["data"]
volume.make_dir("/in/deep", force=True)
written = volume.write_file("/in/deep/a.txt", io.BytesIO(b"from outside"), mode=0o640)
assert (written.name, written.size, written.mode, written.uid) == ("a.txt", 12, 0o640, 1000)

box = Sandbox.create(volume_mounts={"/mnt/data": volume})
assert box.get_info().volume_mounts == [{"name": "data", "path": "/mnt/data"}]
box.commands.run("cd /mnt/data && cat in/deep/a.txt > b.txt && echo ! >> in/deep/a.txt")
box.kill()

again = Volume.connect(volume.volume_id)
assert again.read_file("/b.txt") == "from outside"
assert b"".join(again.read_file("/in/deep/a.txt", format="stream")) == b"from outside!\n"
assert [e.path for e in again.list("/", depth=2)] == ["/b.txt", "/in", "/in/deep"]
assert again.update_metadata("/b.txt", mode=0o600).mode == 0o600


async def main():
    same = await AsyncVolume.connect(volume.volume_id)
    await same.remove("/in")
    assert not await same.exists("/in/deep")
    assert await AsyncVolume.destroy(volume.volume_id)


asyncio.run(main())
assert not Volume.destroy(volume.volume_id)
