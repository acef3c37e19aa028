// One sandbox: its state and verbs, its plots, and a tab for each of its sides.
import { get, operate, poll, sandboxPath } from "./api.js";
import { badge, button, choice, clipped, confirmed, el, fill } from "./dom.js";
import { NONE, bytes, count, duration, percent, shortId, when } from "./format.js";
import { List } from "./list.js";
import { peak, plot, spanOf } from "./plot.js";
import { snapshotList } from "./snapshots.js";
import { terminalPanel } from "./terminal.js";
import { trafficPanel } from "./traffic.js";
import { sample, samplesOf } from "./usage.js";

const VERBS = [
  { label: "Pause", verb: "pause", from: ["running"] },
  { label: "Wake", verb: "wake", from: ["paused", "suspended"] },
  { label: "Start", verb: "start", from: ["stopped", "failed"] },
  {
    label: "Suspend",
    verb: "suspend",
    from: ["running", "paused"],
    warning: (s) =>
      !s.saves_memory &&
      "Its files are saved, but this runtime cannot save its processes: they end.",
  },
  {
    label: "Stop",
    verb: "stop",
    from: ["running", "paused", "suspended"],
    warning: () => "Its files are saved, and its processes end.",
  },
];

const perSecond = (n) => `${bytes(n)}/s`;
const CHARTS = [
  { title: "CPU", fields: ["cpu"], format: percent, least: 25 },
  { title: "Memory", fields: ["memory"], format: bytes, least: 16 << 20, limit: "memory_max" },
  {
    title: "Network",
    fields: ["received", "sent"],
    marks: ["↓ ", "↑ "],
    format: perSecond,
    least: 1024,
  },
  { title: "Processes", fields: ["pids"], format: count, least: 8, limit: "pids_max" },
];

function chart({ title, fields, marks = [""], format, least, limit }, samples) {
  const last = samples.at(-1);
  const known = last?.[fields[0]] !== undefined;
  const values = known
    ? fields.map((f, i) => el(`strong.series-${i}`, {}, marks[i], format(last[f])))
    : NONE;
  const most = last?.stats[limit] > 0 && el("span.quiet", {}, `of ${format(last.stats[limit])}`);
  return el(
    "figure.card",
    { ariaLabel: title },
    el("figcaption", {}, el("span", {}, title), values, most),
    plot(samples, fields, least),
    el(
      "small.quiet",
      {},
      known && `Last ${spanOf(samples) / 1000} s · peak ${format(peak(samples, fields))}`,
    ),
  );
}

function hostsPanel(id, signal) {
  const list = new List({
    label: "Hosts",
    columns: [
      ["Host", (h) => clipped(h.host || "(no host)", "code"), "name"],
      ["Allowed", (h) => count(h.allowed), "number"],
      ["Denied", (h) => el(h.denied > 0 ? "span.error" : "span", {}, count(h.denied)), "number"],
      ["Failed", (h) => count(h.failed), "number"],
      ["Sent", (h) => bytes(h.bytes_sent), "number"],
      ["Received", (h) => bytes(h.bytes_received), "number"],
      ["Secrets", (h) => clipped(h.secrets.join(", "))],
    ],
    key: (h) => h.host,
    words: (h) => [h.host, ...h.secrets],
    empty: "It has tried to reach nothing.",
  });
  async function load() {
    if (list.node.hidden) return;
    const { hosts, other_hosts: rest } = await get(`${sandboxPath(id)}/audit/summary`, signal);
    const others =
      rest.allowed + rest.denied + rest.failed > 0
        ? [{ host: "(other hosts)", secrets: [], ...rest }]
        : [];
    list.set([...hosts, ...others]);
  }
  poll(3000, signal, load, (error) => list.complain(error));
  return list.node;
}

function detailsPanel(id, signal) {
  const node = el("section.card.details", { ariaLabel: "Details" });
  const asLines = (value) =>
    el(
      "pre",
      {},
      JSON.stringify(value, null, 2)
        .split("\n")
        .map((line) => el("div", {}, line)),
    );
  const orNone = (error) => (error.status === 404 ? null : Promise.reject(error));
  async function load() {
    if (node.hidden) return;
    const s = await get(sandboxPath(id), signal);
    const policy = await get(`${sandboxPath(id)}/network-policy`, signal).catch(orNone);
    const facts = [
      ["Created", when(s.created_at)],
      ["Expires", when(s.expires_at, "never")],
      [
        "When idle",
        s.idle_timeout ? `${s.idle_action} after ${duration(s.idle_timeout)}` : "runs on",
      ],
      ["Processors", s.resources.vcpu ?? "no limit"],
      ["Memory", s.resources.memory_mib ? bytes(s.resources.memory_mib * 2 ** 20) : "no limit"],
      ["Disk", s.resources.disk_mib ? bytes(s.resources.disk_mib * 2 ** 20) : "no limit"],
    ];
    const table = (pairs) =>
      el(
        "dl",
        {},
        pairs.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
      );
    const metadata = Object.entries(s.metadata).map(([name, value]) => [name, String(value)]);
    fill(
      node,
      el(
        "div",
        {},
        el("h2", {}, "Settings"),
        table(facts),
        metadata.length > 0 && [el("h2", {}, "Metadata"), table(metadata)],
      ),
      el(
        "div",
        {},
        el("h2", {}, "Policy"),
        policy ? asLines(policy) : el("p.quiet", {}, "It has none of its own."),
      ),
    );
  }
  poll(3000, signal, load);
  return node;
}

const PANELS = {
  Traffic: trafficPanel,
  Hosts: hostsPanel,
  Terminal: terminalPanel,
  Snapshots: snapshotList,
  Details: detailsPanel,
};

/** A panel is made when it is first shown, and then stays: a terminal outlives a look elsewhere. */
function tabs(id, signal) {
  const [panels, holder] = [new Map(), el("div")];
  function show(name) {
    if (!panels.has(name)) panels.set(name, holder.appendChild(PANELS[name](id, signal)));
    for (const [other, node] of panels) node.hidden = other !== name;
  }
  show("Traffic");
  return el("div", {}, choice(Object.keys(PANELS), show, "div.tabs"), holder);
}

function verbsOf(s, refresh) {
  const name = s.name || shortId(s.id);
  async function act({ label, verb, warning }) {
    const text = warning?.(s);
    if (text && !(await confirmed(`${label} ${name}?`, text, label))) return;
    await operate("POST", `${sandboxPath(s.id)}:${verb}`);
    await refresh();
  }
  async function remove() {
    const text = "Its files and its unnamed snapshots are lost for good.";
    if (!(await confirmed(`Delete ${name}?`, text, "Delete", "button.danger"))) return;
    await operate("DELETE", sandboxPath(s.id));
    location.hash = "#/sandboxes";
  }
  const fitting = VERBS.filter(({ from }) => from.includes(s.state));
  return [
    ...fitting.map((row) => button(row.label, () => act(row))),
    button("Delete", remove, "button.danger"),
  ];
}

export function showSandbox(root, signal, id) {
  const [title, facts, verbs] = [el("h1"), el("p.quiet.facts"), el("div.verbs")];
  const [problems, charts] = [el("div.problems"), el("div.charts")];
  let body, state;

  async function load() {
    const s = await get(sandboxPath(id), signal);
    const messages = new Set(
      s.conditions.filter((c) => c.status === "false" && c.message).map((c) => c.message),
    );
    state = s.state;
    body ??= root.appendChild(tabs(id, signal));
    fill(title, clipped(s.name || shortId(s.id)), badge(s.state));
    fill(
      facts,
      el("code", {}, s.id),
      clipped(`Template: ${s.template ?? NONE}`),
      clipped(`Runtime: ${s.runtime ?? NONE}`),
      el("span", {}, "Created ", when(s.created_at)),
    );
    fill(verbs, verbsOf(s, refresh));
    fill(
      problems,
      [...messages].map((message) => el("p", {}, message.replaceAll("\n", "; "))),
    );
  }

  async function measure() {
    if (state === "running") await sample(id, signal).catch(() => {});
    fill(charts, state === "running" && CHARTS.map((row) => chart(row, samplesOf(id))));
  }

  function complain(error) {
    fill(problems, el("p", {}, error.message));
    if (error.status !== 404) return;
    state = "deleted";
    fill(verbs);
    fill(title, title.firstChild?.cloneNode(true), body && badge(state));
  }

  root.append(el("div.heading", {}, el("div", {}, title, facts), verbs), problems, charts);
  const refresh = poll(1000, signal, load, complain);
  refresh().then(() => poll(1000, signal, measure));
}
