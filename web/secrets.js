// The tenant's secrets by name. No route returns a value, and this page asks for none.
import { badge, clipped, el } from "./dom.js";
import { when } from "./format.js";
import { List } from "./list.js";

export function showSecrets(root, signal) {
  const list = new List({
    label: "Secrets",
    columns: [
      ["Name", (s) => [clipped(s.name), s.damaged && badge("damaged")], "name"],
      [
        "May be sent to",
        (s) => (s.hosts.length > 0 ? clipped(s.hosts.join(", "), "code") : badge("any host")),
      ],
      ["Source", (s) => clipped(s.source ?? "stored")],
      ["Last used", (s) => when(s.last_used_at, "never")],
      ["Id", (s) => el("code.quiet", {}, s.id)],
    ],
    key: (s) => s.name,
    words: (s) => [s.name, s.id, s.source, ...s.hosts],
    empty: ["No secrets yet. Store one with ", el("code", {}, "airlock secret set NAME"), "."],
  });
  root.append(el("h1", {}, "Secrets"), list.node);
  list.track("/v1/secrets", signal, 5000);
}
