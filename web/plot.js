// Samples against time, as SVG that stretches to its box.
import { SPAN_MS } from "./usage.js";

const SPAN_MIN_MS = 20000;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The greatest value of these fields, or `least`. */
export function peak(samples, fields, least = 0) {
  return Math.max(least, ...samples.flatMap((sample) => fields.map((field) => sample[field] ?? 0)));
}

/** How far back a plot of these reaches. */
export function spanOf(samples) {
  const ms = samples.length > 0 ? samples.at(-1).time - samples[0].time : 0;
  return Math.min(Math.max(Math.ceil(ms / SPAN_MIN_MS), 1) * SPAN_MIN_MS, SPAN_MS);
}

/** A line for each field, with the newest sample at the right. `least` is the lowest top. */
export function plot(samples, fields, least) {
  const top = 1.15 * peak(samples, fields, least);
  const [end, span] = [samples.at(-1)?.time, spanOf(samples)];
  const shapes = fields.map((field, i) => {
    const points = samples
      .filter((sample) => sample[field] !== undefined)
      .map((sample) => [100 - (100 * (end - sample.time)) / span, 99 - (99 * sample[field]) / top]);
    const line = points.map((point) => point.map((n) => n.toFixed(1))).join(" ");
    const area = points.length > 0 ? `${points[0][0].toFixed(1)},100 ${line} 100,100` : "";
    return svg(
      "g",
      { class: `series-${i}` },
      svg("polygon", { points: area }),
      svg("polyline", { points: line }),
    );
  });
  const box = {
    class: "plot",
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    "aria-hidden": true,
  };
  return svg("svg", box, ...shapes);
}
