// Numbers, times and names as people read them.
import { clipped, el } from "./dom.js";

export const NONE = "–";

export function count(n) {
  return n.toLocaleString("en");
}

export function bytes(n) {
  if (typeof n !== "number") return NONE;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${n.toFixed(unit > 0 && n < 10 ? 1 : 0)} ${units[unit]}`;
}

export function percent(n) {
  return `${n.toFixed(n < 10 ? 1 : 0)}%`;
}

/** The API's "21600s" as "6h". */
export function duration(text) {
  const seconds = parseInt(text);
  const [unit, size] = Object.entries({ d: 86400, h: 3600, m: 60, s: 1 }).find(
    ([, size]) => seconds % size === 0,
  );
  return `${seconds / size}${unit}`;
}

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

/** Such as "5 min. ago", with the exact time as a tip. */
export function when(time, otherwise = NONE) {
  if (!time) return el("span.quiet", {}, otherwise);
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const units = Object.entries({ day: 86400, hour: 3600, minute: 60 });
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const near = seconds > 5 ? "in a moment" : "just now";
  const text = unit ? relative.format(Math.round(seconds / size), unit) : near;
  return el("time", { title: time, dateTime: time }, text);
}

export function clock(time) {
  return el("time", { title: time }, new Date(time).toLocaleTimeString("en-GB"));
}

/** An id's start is its time of birth, so it is the end that tells two apart. */
export function shortId(id) {
  return `${id.split("_")[0]}_…${id.slice(-8)}`;
}

export function sandboxLink(id, name) {
  const href = `#/sandboxes/${encodeURIComponent(id)}`;
  return el("a", { href }, clipped(name || shortId(id)));
}
