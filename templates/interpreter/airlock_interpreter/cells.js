// Runs cells for node_kernel.py: each is a line of JSON on a socket, and so is its outcome.
// The inspector's REPL mode gives them top-level await, and lets them declare a name again.
"use strict";
const { Session } = require("node:inspector");
const Module = require("node:module");
const net = require("node:net");
const path = require("node:path");
const readline = require("node:readline");
const util = require("node:util");
const vm = require("node:vm");
const acorn = require("acorn");

const session = new Session();
const hidden = (name, value) => Object.defineProperty(globalThis, name, { value, writable: true });
let interrupt = () => {};
let cells = 0;

// Cells find modules as a file in the context's folder would.
function offerModules() {
  const file = path.join(process.cwd(), "cell.js");
  const loader = new Module(file);

  loader._compile("module.exports = (name, how) => import(name, how)", file);
  hidden("$$load", loader.exports);
  hidden("require", Module.createRequire(file));
  hidden("module", { exports: {} });
  hidden("exports", globalThis.module.exports);
}

function asLoad({ specifiers, source, attributes }) {
  const given = attributes.map(({ key, value }) => `${key.raw ?? key.name}: ${value.raw}`);
  const load = `await $$load(${source.raw}${given.length ? `, { with: { ${given} } }` : ""})`;
  const bindings = specifiers.map(({ type, imported, local }) =>
    type === "ImportNamespaceSpecifier"
      ? `${local.name} = ${load}`
      : `{ ${imported ? (imported.raw ?? imported.name) : "default"}: ${local.name} } = ${load}`,
  );

  return bindings.length ? `const ${bindings.join(", ")};` : `void ${load};`;
}

// A script can have no import or export. Every line keeps its number.
function asScript(code) {
  const tokens = [];
  const edits = [];
  const { body } = acorn.parse(code, {
    ecmaVersion: "latest",
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
    onToken: tokens,
  });

  for (const node of body) {
    if (node.type === "ImportDeclaration") edits.push([node.start, node.end, asLoad(node)]);
    else if (node.type.startsWith("Export"))
      edits.push([node.start, node.declaration?.start ?? node.end, ""]);
  }
  tokens.forEach(({ type, start, end }, at) => {
    if (type.keyword === "import" && tokens[at + 1].type.label === "(")
      if (![".", "?."].includes(tokens[at - 1]?.type.label)) edits.push([start, end, "$$load"]);
  });
  for (const [start, end, text] of edits.sort((a, b) => b[0] - a[0]))
    code = code.slice(0, start) + text + code.slice(start, end).replace(/[^\n]/g, "") + code.slice(end);
  return code;
}

// As in E2B, a JavaScript context takes TypeScript too.
function compile(code, typed) {
  const options = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };

  try {
    if (!typed) return asScript(code);
  } catch {
    // If it is not that either, the next error says as much.
  }
  return asScript(require("sucrase").transform(code, options).code);
}

// The value for which the inspector has given a handle.
function valueOf({ objectId, value, unserializableValue }) {
  if (objectId === undefined) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
  session.post("Runtime.callFunctionOn", {
    objectId,
    functionDeclaration: "function () { 'use strict'; globalThis.$$value = this; }",
  });
  session.post("Runtime.releaseObject", { objectId });
  return globalThis.$$value;
}

function evaluate(script) {
  const expression = `${script}\n//# sourceURL=cell-${++cells}`;

  return new Promise((resolve, reject) => {
    const settle = (failure, answer) => {
      if (failure) interrupt();
      else if (answer.exceptionDetails) reject(valueOf(answer.exceptionDetails.exception));
      else Promise.resolve(valueOf(answer.result)).then(resolve, reject);
    };

    interrupt = () => reject(Object.assign(new Error("the cell was interrupted"), { name: "Interrupted" }));
    hidden("$$run", () =>
      session.post("Runtime.evaluate", { expression, replMode: true, awaitPromise: true }, (...outcome) =>
        setImmediate(settle, ...outcome),
      ),
    );
    try {
      vm.runInThisContext("$$run()", { breakOnSigint: true });
    } catch {
      interrupt();
    }
  });
}

function describe(thrown) {
  if (!util.types.isNativeError(thrown))
    return { ename: "Error", evalue: util.inspect(thrown), traceback: [] };

  const lines = String(thrown.stack).split("\n");
  const ours = /^\s+at .*(airlock-interpreter|node:(inspector|vm|internal)|evalmachine|new Promise)/;
  return {
    ename: String(thrown.name),
    evalue: String(thrown.message),
    traceback: lines.filter((line) => !ours.test(line)),
  };
}

async function run({ code, typed }) {
  try {
    const value = await evaluate(compile(code, typed));

    return value === undefined ? {} : { text: util.inspect(value, { maxStringLength: null }) };
  } catch (thrown) {
    return { error: describe(thrown) };
  }
}

async function main() {
  const link = new net.Socket({ fd: Number(process.argv[2]) });

  session.connect();
  offerModules();
  hidden("$$value", undefined);
  process.on("SIGINT", () => interrupt());
  process.on("uncaughtException", (thrown) => console.error(thrown));
  for await (const line of readline.createInterface({ input: link }))
    link.write(JSON.stringify(await run(JSON.parse(line))) + "\n");
  process.exit(0);
}

main();
