// Signing in, and choosing the view. A view is a function of an element, a signal and its id.
import { forgetKey, get, hasKey, setKey, status } from "./api.js";
import { el, fill } from "./dom.js";
import { showSandbox } from "./sandbox.js";
import { showSandboxes } from "./sandboxes.js";
import { showSecrets } from "./secrets.js";
import { showSnapshots } from "./snapshots.js";
import { showTemplates } from "./templates.js";
import { showTraffic } from "./traffic.js";

const VIEWS = new Map([
  ["sandboxes", showSandboxes],
  ["traffic", showTraffic],
  ["snapshots", showSnapshots],
  ["templates", showTemplates],
  ["secrets", showSecrets],
]);

const main = document.querySelector("main");
const nav = document.querySelector("nav");
const signOut = document.getElementById("sign-out");
let view = new AbortController();

function clear(signedIn) {
  view.abort();
  view = new AbortController();
  nav.hidden = signOut.hidden = !signedIn;
  main.replaceChildren();
  document.querySelector("dialog")?.close();
}

/** The server's advice on a refused key, after the colon, is for programs. */
const causeOf = (refusal) => refusal.split(": ")[0];

function askForKey(complaint) {
  const error = el("p.error", { role: "alert" }, complaint);
  const key = el("input", {
    id: "key",
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
  });
  async function onsubmit(event) {
    event.preventDefault();
    setKey(key.value.trim());
    try {
      await get("/v1/sandboxes?limit=1");
      route();
    } catch (failure) {
      forgetKey();
      fill(error, failure.status === 401 ? causeOf(failure.message) : failure.message);
    }
  }
  forgetKey();
  clear(false);
  main.append(
    el(
      "form.card.sign-in",
      { onsubmit },
      el("h1", {}, "Sign in"),
      el("label", { htmlFor: "key" }, "API key"),
      key,
      error,
      el("button.primary", {}, "Sign in"),
      el(
        "p.quiet",
        {},
        "Make one with ",
        el("code", {}, "airlock key create NAME"),
        ". It is kept in this tab only.",
      ),
    ),
  );
  key.focus();
}

function route() {
  if (!hasKey()) return askForKey();
  const [, wanted, id] = location.hash.split("/");
  const name = VIEWS.has(wanted) ? wanted : "sandboxes";
  clear(true);
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · airlock`;
  }
  if (name === "sandboxes" && id) showSandbox(main, view.signal, id);
  else VIEWS.get(name)(main, view.signal);
}

const offline = document.getElementById("offline");
status.addEventListener("offline", () => (offline.hidden = false));
status.addEventListener("online", () => (offline.hidden = true));
status.addEventListener("unauthorized", (event) => nav.hidden || askForKey(causeOf(event.detail)));
signOut.onclick = () => askForKey();
addEventListener("hashchange", route);
route();
