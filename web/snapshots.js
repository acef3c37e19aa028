// Snapshots: of one sandbox, or of the tenant.
import { call, operate, sandboxPath, trackNames } from "./api.js";
import { badge, button, clipped, confirmed, el, notify } from "./dom.js";
import { bytes, sandboxLink, shortId, when } from "./format.js";
import { List } from "./list.js";
import { startFrom } from "./templates.js";

const titleOf = (s) => s.name ?? s.label ?? shortId(s.id);

export function snapshotList(id, signal) {
  const names = id ? new Map() : trackNames(signal, () => list.draw());

  async function take() {
    const label = el("input", { maxLength: 64 });
    if (
      !(await confirmed("Take a snapshot", el("label.field", {}, "Label, if any", label), "Take"))
    )
      return;
    await operate("POST", `${sandboxPath(id)}:checkpoint`, { label: label.value || null });
    await refresh();
  }

  async function rollBack(s) {
    const text = "The sandbox restarts from it. Whatever has not been saved since is lost.";
    if (!(await confirmed(`Roll back to ${titleOf(s)}?`, text, "Roll back", "button.danger")))
      return;
    await operate("POST", `${sandboxPath(id)}:rollback`, {
      snapshot_name: s.id,
      auto_restart: true,
    });
    notify(`Rolled back to ${titleOf(s)}.`);
  }

  async function remove(s) {
    if (
      !(await confirmed(`Delete ${titleOf(s)}?`, "It is lost for good.", "Delete", "button.danger"))
    )
      return;
    await call("DELETE", `/v1/snapshots/${encodeURIComponent(s.id)}`);
    await refresh();
  }

  function verbs(s) {
    const use = id
      ? button("Roll back", () => rollBack(s))
      : button("New sandbox", () => startFrom(s.id, titleOf(s)));
    return [s.state === "ready" && use, button("Delete", () => remove(s), "button.danger")];
  }

  const list = new List({
    label: "Snapshots",
    columns: [
      ["Snapshot", (s) => clipped(titleOf(s)), "name"],
      ...(id ? [] : [["Sandbox", (s) => sandboxLink(s.sandbox_id, names.get(s.sandbox_id))]]),
      [
        "State",
        (s) => [badge(s.state), s.failure_reason && clipped(s.failure_reason, "span.error")],
      ],
      ["Holds", (s) => (s.snapshot_type === "full" ? "files and memory" : "files")],
      ["Tier", (s) => s.retention_tier],
      ["Size", (s) => bytes(s.size_bytes), "number"],
      ["Taken", (s) => when(s.created_at)],
      ["Expires", (s) => when(s.expires_at, "never")],
      ["", verbs, "verbs"],
    ],
    key: (s) => s.id,
    words: (s) => [s.name, s.label, s.id, s.sandbox_id, names.get(s.sandbox_id), s.retention_tier],
    empty: "No snapshots yet.",
    tools: id && button("Take a snapshot", take, "button.primary.last"),
  });
  const refresh = list.track(id ? `${sandboxPath(id)}/snapshots` : "/v1/snapshots", signal, 5000);
  return list.node;
}

export function showSnapshots(root, signal) {
  root.append(el("h1", {}, "Snapshots"), snapshotList(null, signal));
}
