// Calls to the server's API. The key stays in this tab's session storage, and is never a cookie.

const KEY = "airlock-key";
const RETRY_MS = 2000;
const PATIENCE_MS = 60000;

/** Tells of "unauthorized", "offline" and "online". */
export const status = new EventTarget();

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

export const sandboxPath = (id) => `/v1/sandboxes/${encodeURIComponent(id)}`;

// crypto.randomUUID() is missing from pages on plain HTTP.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

async function send(method, path, { body, accept = "application/json", ...options } = {}) {
  const headers = { accept, "x-airlock-dashboard": "1" };
  if (hasKey()) headers.authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  if (method !== "GET") headers["idempotency-key"] = randomKey();
  if (body) headers["content-type"] = "application/json";

  let response;
  try {
    const text = body && JSON.stringify(body);
    response = await fetch(path, { method, headers, body: text, credentials: "omit", ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    status.dispatchEvent(new Event("offline"));
    throw new Error("The server does not answer.", { cause: error });
  }
  status.dispatchEvent(new Event("online"));
  if (response.ok) return response;

  const { message = `The server answered ${response.status}.` } = await response
    .json()
    .catch(() => ({}));
  if (response.status === 401)
    status.dispatchEvent(new CustomEvent("unauthorized", { detail: message }));
  throw Object.assign(new Error(message), { status: response.status });
}

export async function call(method, path, { signal, ...options } = {}) {
  const deadline = AbortSignal.timeout(PATIENCE_MS);
  const either = AbortSignal.any(signal ? [signal, deadline] : [deadline]);
  const response = await send(method, path, { signal: either, ...options });
  return response.status === 204 ? null : response.json();
}

export const get = (path, signal) => call("GET", path, { signal });

/** Every page of a list. */
export async function getAll(path, signal) {
  const items = [];
  for (let cursor = ""; cursor !== null;) {
    const page = await get(`${path}?limit=1000&cursor=${cursor}`, signal);
    items.push(...page.data);
    cursor = page.next_cursor;
  }
  return items;
}

export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Asks for an operation, and waits for its end. Resolves to the 202's body. */
export async function operate(method, path, body) {
  const accepted = await call(method, path, { body });
  for (let ms = 50; ; ms = Math.min(2 * ms, 1000)) {
    await sleep(ms);
    const operation = await get(`/v1/operations/${accepted.operation_id}`);
    if (operation.state === "succeeded") return accepted;
    if (operation.completed_at)
      throw new Error(operation.terminal_error ?? `It was ${operation.state}.`);
  }
}

/**
 * Runs `step` until the signal aborts: not while the tab is hidden, and less often when it is
 * slow. Returns a function that runs it at once.
 */
export function poll(ms, signal, step, onError = () => {}) {
  let timer;
  let queue = Promise.resolve();
  async function turn() {
    const began = performance.now();
    clearTimeout(timer);
    if (signal.aborted) return;
    try {
      if (!document.hidden) await step();
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
    timer = setTimeout(now, Math.max(ms, Math.min(3 * (performance.now() - began), 5 * ms)));
  }
  const now = () => (queue = queue.then(turn));
  now();
  return now;
}

/** The sandboxes' names by id, kept up to date. */
export function trackNames(signal, onChange) {
  const names = new Map();
  poll(10000, signal, async () => {
    const sandboxes = await getAll("/v1/sandboxes", signal);
    names.clear();
    for (const { id, name } of sandboxes) names.set(id, name);
    onChange();
  });
  return names;
}

async function readEvents(response, onEvent) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) onEvent(JSON.parse(line.slice(6)));
  }
}

/**
 * Follows the stream at path(), and comes back when it is cut. A hidden tab lets go of it: a
 * browser has only six connections for all of its tabs.
 */
export async function follow(path, signal, onEvent, onState) {
  while (!signal.aborted) {
    const shown = new AbortController();
    const changed = new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { signal: shown.signal });
    });
    changed.then(() => shown.abort());
    try {
      if (!document.hidden) {
        const either = AbortSignal.any([signal, shown.signal]);
        const response = await send("GET", path(), { accept: "text/event-stream", signal: either });
        onState(null);
        await readEvents(response, onEvent);
      }
    } catch (error) {
      if (error.name !== "AbortError") onState(error);
    }
    await Promise.race([sleep(RETRY_MS), changed]);
    shown.abort();
  }
}
