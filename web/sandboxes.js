// Every sandbox of the tenant. Only those on the page that is shown are asked what they use.
import { poll } from "./api.js";
import { badge, clipped, el, fill } from "./dom.js";
import { NONE, bytes, count, percent, sandboxLink, shortId, when } from "./format.js";
import { List } from "./list.js";
import { plot } from "./plot.js";
import { sample, samplesOf } from "./usage.js";

const PERIOD_MS = 2000;
const AT_ONCE = 2;

const GROUPS = {
  All: () => true,
  Running: (state) => state === "running",
  Asleep: (state) => state === "paused" || state === "suspended",
  Stopped: (state) => state === "stopped",
  Failed: (state) => state === "failed",
};

function gauge(sandbox, field, format, least) {
  const samples = sandbox.state === "running" ? samplesOf(sandbox.id) : [];
  const value = samples.at(-1)?.[field];
  if (value === undefined) return el("span.quiet", {}, NONE);
  return el("span.gauge", {}, el("span", {}, format(value)), plot(samples, [field], least));
}

const COLUMNS = [
  ["Name", (s) => sandboxLink(s.id, s.name), "name"],
  ["Id", (s) => el("code.quiet", { title: s.id }, shortId(s.id))],
  ["State", (s) => badge(s.state)],
  ["Template", (s) => clipped(s.template)],
  ["Runtime", (s) => s.runtime ?? NONE],
  ["CPU", (s) => gauge(s, "cpu", percent, 25), "use"],
  ["Memory", (s) => gauge(s, "memory", bytes, 64 << 20), "use"],
  ["Created", (s) => when(s.created_at)],
];

export function showSandboxes(root, signal) {
  let group = "All";
  const tiles = Object.keys(GROUPS).map((name) => {
    const total = el("strong", {}, NONE);
    const node = el("button.card", {
      ariaPressed: String(name === group),
      onclick: () => choose(name),
    });
    node.append(el("span", {}, name), total);
    return { name, total, node };
  });
  const list = new List({
    label: "Sandboxes",
    columns: COLUMNS,
    key: (s) => s.id,
    words: (s) => [
      s.name,
      s.id,
      s.state,
      s.template,
      s.runtime,
      ...Object.entries(s.metadata).flat(),
    ],
    passes: (s) => GROUPS[group](s.state),
    empty: "No sandboxes yet. Make one through the API, or from a template here.",
  });

  function choose(name) {
    group = name;
    for (const tile of tiles) tile.node.ariaPressed = String(tile.name === name);
    list.turnTo(0);
  }

  function tally(sandboxes) {
    for (const { name, total } of tiles)
      fill(total, count(sandboxes.filter((s) => GROUPS[name](s.state)).length));
    return sandboxes;
  }

  async function measure() {
    const waiting = list.shown.filter((s) => s.state === "running");
    async function work() {
      // One that has just stopped refuses, and the list will soon say so.
      while (waiting.length > 0) await sample(waiting.shift().id, signal).catch(() => {});
    }
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    list.draw();
  }

  root.append(
    el("h1", {}, "Sandboxes"),
    el(
      "div.tiles",
      {},
      tiles.map((tile) => tile.node),
    ),
    list.node,
  );
  list.track("/v1/sandboxes", signal, PERIOD_MS, tally);
  poll(PERIOD_MS, signal, measure);
}
