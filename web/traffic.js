// Audit records as they are written: of one sandbox, or of all. A guest chose their texts.
import { follow, operate, poll, sandboxPath, trackNames } from "./api.js";
import { badge, button, choice, clipped, confirmed, el, fill, notify } from "./dom.js";
import { bytes, clock, count, sandboxLink, shortId } from "./format.js";
import { List } from "./list.js";

const KEPT = 1000; // of each verdict, so that a flood of one hides no other
const DRAW_MS = 250;
const VERDICTS = { All: null, Allowed: "allow", Denied: "deny", Failed: "error" };
const ROUTINE = new Set(["dns", "dial", "sandbox"]);
// One host, so never a wildcard or a range.
const ONE_HOST = /^[a-z0-9.:-]{1,253}$/;

function endpoint({ host = "", port }) {
  if (!port || port === 80 || port === 443) return host;
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

const hostKey = (r) => `${r.sandbox_id} ${r.host}`;

/** What to allow comes from the host that is shown, and not from the remedy's words. */
function canBeAllowed(r) {
  return r.verdict === "deny" && r.remedy?.startsWith("--allow ") && ONE_HOST.test(r.host ?? "");
}

function explanation(r) {
  const amounts =
    r.bytes_sent + r.bytes_received > 0 && `↑ ${bytes(r.bytes_sent)} ↓ ${bytes(r.bytes_received)}`;
  const advice = !r.remedy?.startsWith("--allow ") && r.remedy;
  const parts = [
    r.reason,
    advice,
    r.stand_ins && `stand-in: ${r.stand_ins}`,
    r.near_miss && `no credential: ${r.near_miss}`,
    amounts,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** The newest records, and the hosts that were denied. */
class Log {
  #byVerdict = { allow: [], deny: [], error: [] };
  lastSeq = new Map();
  denied = new Map();

  add(r) {
    if (r.seq <= this.lastSeq.get(r.sandbox_id)) return;
    this.lastSeq.set(r.sandbox_id, r.seq);
    const records = this.#byVerdict[r.verdict];
    if (records.push(r) >= 2 * KEPT) Log.#trim(records);
    this.#noteHost(r);
  }

  #noteHost(r) {
    const key = `${r.sandbox_id} ${endpoint(r)}`;
    // A lookup has no port. The connection that follows it says more.
    const lookup = hostKey(r);
    if (r.kind !== "dns" && this.denied.get(lookup)?.kind === "dns") this.denied.delete(lookup);
    if (r.verdict === "allow" && r.kind === "dial") this.denied.delete(key);
    if (!canBeAllowed(r) || (r.kind === "dns" && this.denied.has(key))) return;
    this.denied.set(key, { ...r, key, times: (this.denied.get(key)?.times ?? 0) + 1 });
    if (this.denied.size > KEPT) this.denied.delete(this.denied.keys().next().value);
  }

  static #newestFirst(a, b) {
    return a.time === b.time ? b.seq - a.seq : a.time < b.time ? 1 : -1;
  }

  static #trim(records) {
    records.sort(Log.#newestFirst).splice(KEPT);
  }

  newest() {
    return Object.values(this.#byVerdict).flat().sort(Log.#newestFirst);
  }
}

/** With no id, of every sandbox. */
export function trafficPanel(id, signal) {
  const names = id
    ? new Map()
    : trackNames(signal, () => [records, denied].forEach((list) => list.draw()));
  const log = new Log();
  const live = el("span.live");
  const routine = el("input", { type: "checkbox", onchange: () => records.turnTo(0) });
  const frozen = el("input", { type: "checkbox" });
  const whose = id
    ? []
    : [["Sandbox", (r) => sandboxLink(r.sandbox_id, names.get(r.sandbox_id)), "whose"]];
  let verdict = null;
  let stale = false;
  let contacted = new Set();

  /** A denied lookup is news only if no connection has followed it. */
  function isRoutine(r) {
    if (r.verdict === "allow") return ROUTINE.has(r.kind);
    return r.kind === "dns" && contacted.has(hostKey(r));
  }

  async function allow(r) {
    const [host, name] = [
      endpoint(r),
      id ? "This sandbox" : names.get(r.sandbox_id) || shortId(r.sandbox_id),
    ];
    const ports = host === r.host ? " on ports 80 and 443" : "";
    const text = [
      name,
      " will be able to send anything that it can read to ",
      el("code", {}, host),
      `${ports}.`,
    ];
    if (!(await confirmed("Allow this host?", text, "Allow"))) return;
    await operate("POST", `${sandboxPath(r.sandbox_id)}:allow`, { hosts: [host] });
    log.denied.delete(r.key);
    notify(`Allowed ${host}.`);
    drawDenied();
  }

  const denied = new List({
    label: "Denied hosts",
    heading: "Denied hosts",
    pageSize: 4,
    columns: [
      ["Last tried", (r) => clock(r.time), "clock"],
      ...whose,
      ["Host", (r) => clipped(endpoint(r), "code"), "wide"],
      ["Tries", (r) => count(r.times), "number.word"],
      ["", (r) => button("Allow…", () => allow(r)), "verbs.word"],
    ],
    key: (r) => r.key,
  });
  const records = new List({
    label: "Records",
    pageSize: 50,
    columns: [
      ["Time", (r) => clock(r.time), "clock"],
      ...whose,
      ["Verdict", (r) => badge(r.verdict), "word"],
      ["Request", (r) => clipped(r.method ?? r.kind, "code.quiet"), "word"],
      [
        "Destination",
        (r) => clipped(`${endpoint(r)}${r.path ?? ""} ${r.action ?? ""}`.trim(), "code"),
        "wide",
      ],
      ["Status", (r) => r.status, "word"],
      ["Secret", (r) => clipped(r.secret), "word"],
      ["Detail", (r) => clipped(explanation(r), "span.quiet"), "wide"],
    ],
    key: (r) => `${r.sandbox_id} ${r.seq}`,
    words: (r) => [
      names.get(r.sandbox_id),
      r.sandbox_id,
      r.kind,
      r.method,
      endpoint(r) + (r.path ?? ""),
      r.status,
      r.secret,
      r.reason,
    ],
    passes: (r) => (!verdict || r.verdict === verdict) && (routine.checked || !isRoutine(r)),
    empty: "No traffic yet.",
    tools: [
      choice(Object.keys(VERDICTS), (label) => {
        verdict = VERDICTS[label];
        records.turnTo(0);
      }),
      el("label", {}, routine, "Lookups, dials and events"),
      el("label", {}, frozen, "Hold still"),
      live,
    ],
  });

  function drawDenied() {
    denied.node.hidden = log.denied.size === 0;
    denied.set([...log.denied.values()].reverse());
  }

  function draw() {
    if (!stale || frozen.checked) return;
    stale = false;
    const newest = log.newest();
    contacted = new Set(newest.filter((r) => r.kind !== "dns").map(hostKey));
    records.set(newest);
    drawDenied();
  }

  function onRecord(r) {
    log.add(r);
    stale = true;
  }

  function onState(error) {
    fill(live, badge(error ? "reconnecting" : "live"));
    records.complain(error);
    stale ||= !error;
  }

  const path = () => (id ? `${sandboxPath(id)}/audit?tail=${KEPT}` : "/v1/audit?tail=50&since=1h");
  drawDenied();
  follow(path, signal, onRecord, onState);
  poll(DRAW_MS, signal, draw);
  return el("div", {}, denied.node, records.node);
}

export function showTraffic(root, signal) {
  root.append(el("h1", {}, "Traffic"), trafficPanel(null, signal));
}
