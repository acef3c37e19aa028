import assert from "node:assert/strict";
import { Sandbox, Volume } from "e2b";

const volume = await Volume.create("data");
await volume.writeFile("/a.txt", "from outside");
const box = await Sandbox.create({ volumeMounts: { "/mnt/data": volume } });
await box.commands.run("cp /mnt/data/a.txt /mnt/data/b.txt");
await box.kill();
assert.equal(await volume.readFile("/b.txt"), "from outside");
assert.deepEqual(
  (await volume.list("/")).map((entry) => entry.name),
  ["a.txt", "b.txt"],
);
assert.equal(await volume.exists("/c.txt"), false);
assert.equal(await Volume.destroy(volume.volumeId), true);
