// What sandboxes use, sampled while somebody looks. The server keeps no history.
import { get, sandboxPath } from "./api.js";

export const SPAN_MS = 120000;
const PATIENCE_MS = 5000;

const histories = new Map();

/** Oldest first: time, cpu (percent of one), memory, pids, sent and received (a second), stats. */
export function samplesOf(id) {
  return (histories.get(id) ?? []).filter((sample) => sample.time > Date.now() - SPAN_MS);
}

function forgetOld() {
  for (const [id, samples] of histories) {
    if (samples.at(-1).time < Date.now() - SPAN_MS) histories.delete(id);
  }
}

export async function sample(id, signal) {
  // A guest that does not answer must not hold up the plots of the others.
  const impatient = new AbortController();
  setTimeout(() => impatient.abort(), PATIENCE_MS);
  const stats = await get(`${sandboxPath(id)}/stats`, AbortSignal.any([signal, impatient.signal]));
  const [time, samples] = [Date.now(), samplesOf(id)];
  const last = samples.at(-1);
  // A counter starts again with its sandbox.
  const rate = (name) =>
    last && (Math.max(stats[name] - last.stats[name], 0) * 1000) / Math.max(time - last.time, 100);

  samples.push({
    time,
    stats,
    cpu: last && rate("cpu_usage_usec") / 10000,
    memory: stats.memory_current,
    pids: stats.pids_current,
    sent: rate("network_tx_bytes"),
    received: rate("network_rx_bytes"),
  });
  histories.set(id, samples);
  forgetOld();
}
