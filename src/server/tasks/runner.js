// Runs a task's JavaScript. The task comes as JSON on standard input; see language.h.
(() => {
  "use strict";
  const fs = require("fs");
  const { createRequire } = require("module");
  const { join } = require("path");
  const { pathToFileURL } = require("url");
  const vm = require("vm");

  const TASK_FILE = "task.js";
  const RETRIES = 300;
  const RETRY_MS = 100;
  const task = JSON.parse(fs.readFileSync(0, "utf8"));
  const outputPath = process.argv.pop();
  const code = task.code.replace(/^#!/, "//");

  // Put before the code, on its first line, this lets us read its const and let.
  const PEEPHOLE = 'globalThis[Symbol.for("airlock")]((name$) => eval(name$));';
  const OPENING = "(async function (require, module, exports) {";
  let peek = () => undefined;
  let result; // [value], once the entry point or an awaited `output` has given one
  let settled = false;

  class HostRequestError extends Error {
    constructor(message, status = 0) {
      super(message);
      this.name = "HostRequestError";
      this.status = status;
    }
  }

  function post(body) {
    const headers = { "Content-Type": "application/json" };
    const options = { host: "airlock.internal", path: "/actions", method: "POST", headers };

    return new Promise((resolve, reject) => {
      const fail = (error) =>
        reject(new HostRequestError(`no answer from airlock.internal: ${error.message}`));
      const read = (response) => {
        const chunks = [];
        response.on("data", (chunk) => chunks.push(chunk)).on("error", fail);
        response.on("end", () => resolve([response.statusCode, Buffer.concat(chunks)]));
      };
      require("http")
        .request({ ...options, agent: false }, read)
        .on("error", fail)
        .end(body);
    });
  }

  async function hostRequest(request) {
    const body = JSON.stringify(request);

    for (let tries = 1; ; tries++) {
      const [status, answer] = await post(body);
      if (status === 200) return JSON.parse(answer);
      // A 429 was not delivered.
      if (status !== 429 || tries === RETRIES)
        throw new HostRequestError(JSON.parse(answer).reason, status);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  function variable(name) {
    try {
      return peek(name);
    } catch {
      return undefined; // not declared, or not yet
    }
  }

  // The nearest that JSON has.
  function plain(_, value) {
    if (typeof value === "string") return Buffer.from(value).toString();
    if (typeof value === "bigint") return value.toString();
    if (value instanceof Set) return [...value];
    return value instanceof Map ? Object.fromEntries(value) : value;
  }

  // Prints a stack without our own frames, or node's.
  function report(error) {
    const isOurs = (line) => /^\s+at .*(\[eval\]|node:(internal|vm))/.test(line);

    if (error instanceof Error && typeof error.stack === "string")
      error.stack = error.stack
        .split("\n")
        .filter((line) => !isOurs(line))
        .join("\n");
    console.error(error);
    process.exitCode = 1;
  }

  function die(error) {
    report(error);
    process.exit();
  }

  function onExit() {
    const value = result ? result[0] : variable("output");

    try {
      if (result || (value !== undefined && !(value instanceof Promise)))
        fs.writeFileSync(outputPath, JSON.stringify(value, plain) || "null");
    } catch (error) {
      report(error);
    }
  }

  // Beside the working folder's node_modules, if we may write there.
  async function runModule() {
    let path = join(process.cwd(), ".task.mjs");
    try {
      fs.writeFileSync(path, PEEPHOLE + code);
    } catch {
      path = "/tmp/.task.mjs";
      fs.writeFileSync(path, PEEPHOLE + code);
    }
    return import(pathToFileURL(path));
  }

  // Returns what the code exports.
  async function runCode() {
    const module = { exports: {} };
    const taskRequire = createRequire(join(process.cwd(), TASK_FILE));

    globalThis.require = taskRequire;
    try {
      new vm.Script(`${OPENING}\n${code}\n})`, { filename: TASK_FILE, lineOffset: -1 });
    } catch (error) {
      if (/import statement|'export'|import\.meta/.test(error.message)) return runModule();
      throw error;
    }
    taskRequire.main = task.entrypoint ? undefined : module;
    // Unlike a vm.Script, what is evaluated may use import().
    const body = (0, eval)(`${OPENING}${PEEPHOLE}${code}\n})\n//# sourceURL=${TASK_FILE}`);
    await body(taskRequire, module, module.exports);
    return module.exports;
  }

  async function main() {
    const exported = await runCode();

    if (task.entrypoint) {
      const entry = variable(task.entrypoint) || exported[task.entrypoint];
      if (typeof entry !== "function")
        throw `the code defines no function ${task.entrypoint}, which is the entrypoint`;
      result = [await entry(task.args)];
    } else if (variable("output") instanceof Promise) {
      result = [await variable("output")];
    }
    settled = true;
    if (task.entrypoint) process.exit();
  }

  // Or process.exit() would drop what a full pipe has yet to take.
  for (const stream of [process.stdout, process.stderr])
    if (stream._handle) stream._handle.setBlocking(true);
  Object.assign(globalThis, {
    args: task.args,
    output: undefined,
    host_request: hostRequest,
    HostRequestError,
    [Symbol.for("airlock")]: (reader) => (peek = reader),
  });
  process.once("beforeExit", () => {
    if (!settled) report("the code awaits a promise that nothing will settle");
  });
  process.on("exit", onExit);
  process.on("uncaughtException", (error) => {
    if (process.listenerCount("uncaughtException") === 1) die(error); // or the code has its own
  });
  main().catch(die);
})();
