// The templates that the tenant can name, a row for each tag.
import { operate } from "./api.js";
import { button, clipped, confirmed, el } from "./dom.js";
import { bytes, when } from "./format.js";
import { List } from "./list.js";

/** Makes a sandbox of a template or a snapshot, and goes to it. */
export async function startFrom(template, title) {
  const name = el("input", { maxLength: 64 });
  const body = [
    el("label.field", {}, "Name, if any", name),
    el("p.quiet", {}, "It gets this key's default policy. With none, nothing gets out."),
  ];
  if (!(await confirmed(`New sandbox from ${title}`, body, "Create"))) return;
  const accepted = await operate("POST", "/v1/sandboxes", { template, name: name.value || null });
  location.hash = `#/sandboxes/${accepted.sandbox_id}`;
}

export function showTemplates(root, signal) {
  const nameOf = (v) => v.reference.replace(/:latest$/, "");
  const list = new List({
    label: "Templates",
    columns: [
      ["Template", (v) => clipped(v.reference), "name"],
      ["Source", (v) => v.source],
      ["Digest", (v) => el("code.quiet", { title: v.content_hash }, v.content_hash.slice(0, 19))],
      ["Runtime", (v) => v.runtime ?? "any"],
      ["Size", (v) => bytes(v.artifact_size_bytes), "number"],
      ["Built", (v) => when(v.built_at)],
      ["", (v) => button("New sandbox", () => startFrom(nameOf(v), nameOf(v))), "verbs"],
    ],
    key: (v) => v.reference,
    words: (v) => [v.reference, v.source, v.content_hash],
  });
  root.append(el("h1", {}, "Templates"), list.node);
  list.track("/v1/templates", signal, 10000, (templates) => templates.flatMap((t) => t.variants));
}
