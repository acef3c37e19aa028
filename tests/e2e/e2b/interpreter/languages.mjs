// JavaScript, TypeScript and bash.
import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";

const box = await Sandbox.create();
const run = (code, options) => box.runCode(code, { language: "js", ...options });
const text = async (code, options) => {
  const execution = await run(code, options);
  assert.equal(execution.error, undefined);
  return execution.text;
};

assert.equal(await text("const a = await Promise.resolve(1); a"), "1");
assert.equal(await text("const a = 2; function twice(n) { return n * a }"), undefined);
assert.equal(await text("Promise.resolve({ n: twice(4), big: 1n })"), "{ n: 8, big: 1n }");
assert.equal(await text("process.env.ONCE", { envs: { ONCE: 'a"b' } }), 'a"b');
assert.equal(await text("process.env.ONCE"), undefined);

await box.files.write("node_modules/mine/index.js", "exports.n = 5");
await box.files.write("local.mjs", "export default 6; export const more = 7");
await text("import six, { more as seven } from './local.mjs'\nimport * as os from 'os'");
assert.equal(
  await text("[six, seven, os.EOL, require('mine').n, (await import('mine')).n]"),
  "[ 6, 7, '\\n', 5, 5 ]",
);

const output = await run(`console.error("é");
  require("child_process").execSync("echo child", { stdio: "inherit" });
  null.field`);
assert.deepEqual(output.logs, { stdout: ["child\n"], stderr: ["é\n"] });
assert.equal(output.error.name, "TypeError");
assert.match(output.error.traceback, /cell-\d+:3:/);
assert.equal((await run("let (")).error.name, "SyntaxError");

for (const endless of ["while (true);", "await new Promise(() => {})"]) {
  await assert.rejects(run(`console.log(); ${endless}`, { timeoutMs: 1000 }));
  assert.equal(await text("a"), "2");
}
assert.match((await run("process.exit(3)")).error.value, /has ended/);
assert.equal(await text("typeof a"), "undefined");

const typed = "export function same<T>(it: T): T { return it }; same<number>(4)";
assert.equal(await text(typed, { language: "ts" }), "4");

await run("cd /tmp; kept=yes", { language: "bash" });
const shell = await run('echo "$PWD $kept"; (exit 3)', { language: "bash" });
assert.deepEqual([shell.logs.stdout.join(""), shell.error.value], ["/tmp yes\n", "3"]);
