// A sandbox's life through the JavaScript SDK.
import assert from "node:assert/strict";
import { Sandbox, SandboxNotFoundError } from "e2b";

const metadata = { "a&b=c %41": "é +%2F&" };
const listed = async (query, order) =>
	(await Sandbox.list({ query: { metadata, ...query }, order }).nextItems()).map((s) => s.sandboxId);

const box = await Sandbox.create({ metadata, timeoutMs: 900_000, lifecycle: { onTimeout: "pause" } });
const info = await box.getInfo();
assert.deepEqual(info.metadata, metadata);
assert.equal(info.lifecycle.onTimeout, "pause");
assert.match(box.getHost(3000), new RegExp(`^3000-${box.sandboxId}\\.sandbox\\.localhost:\\d+$`));
assert.equal((await box.getMetrics()).length, 1);
assert.deepEqual(await box.getMetrics({ end: new Date(Date.now() - 3_600_000) }), []);

const sleeper = await box.commands.run("exec sleep 3600", { background: true, timeoutMs: 0 });
await sleeper.disconnect();
await box.files.write("kept", "before");
assert.equal(await box.pause(), true);
assert.equal(await box.pause(), false);
await box.connect();
assert.deepEqual((await box.commands.list()).map((p) => p.pid), [sleeper.pid]);

const forks = await box.fork({ count: 2, timeoutMs: 900_000 });
for (const fork of forks) assert.equal(await fork.files.read("kept"), "before");
const all = [box, ...forks].map((s) => s.sandboxId);
assert.deepEqual(await listed({}, "asc"), all);
assert.deepEqual(await listed({ startedAfter: new Date(+info.startedAt + 1) }, "asc"), all.slice(1));
assert.deepEqual(await listed({ template: "other" }), []);

for (const each of [box, ...forks]) assert.equal(await each.kill(), true);
await assert.rejects(box.getInfo(), SandboxNotFoundError);
