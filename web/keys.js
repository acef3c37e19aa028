// What an xterm sends for a key or a paste.

const SIMPLE = { Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b" };
const CURSOR = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  Home: "H",
  End: "F",
};
const FUNCTION = { F1: "P", F2: "Q", F3: "R", F4: "S" };
const NUMBERED = {
  Insert: 2,
  Delete: 3,
  PageUp: 5,
  PageDown: 6,
  F5: 15,
  F6: 17,
  F7: 18,
  F8: 19,
  F9: 20,
  F10: 21,
};

/** Null for a key that is the browser's, or that will come as text. */
export function encodeKey(event, applicationKeys) {
  const { key, shiftKey, altKey, ctrlKey, metaKey } = event;
  const modifiers = 1 + shiftKey + 2 * altKey + 4 * ctrlKey;
  const final = CURSOR[key] ?? FUNCTION[key];
  const meta = altKey ? "\x1b" : "";

  if (metaKey || event.isComposing || event.getModifierState("AltGraph")) return null;
  if (shiftKey && (key === "Insert" || (ctrlKey && /^[a-z]$/i.test(key)))) return null;
  if (shiftKey && key === "Tab") return "\x1b[Z";
  if (key in SIMPLE) return meta + SIMPLE[key];
  if (final && modifiers > 1) return `\x1b[1;${modifiers}${final}`;
  if (final) return (applicationKeys || key in FUNCTION ? "\x1bO" : "\x1b[") + final;
  if (key in NUMBERED) return `\x1b[${NUMBERED[key]}${modifiers > 1 ? `;${modifiers}` : ""}~`;
  if (ctrlKey && /^[ @-_a-z]$/.test(key))
    return meta + String.fromCharCode(key.charCodeAt(0) & 0x1f);
  return altKey && /^[ -~]$/.test(key) ? meta + key : null;
}

/** Without controls, so that pasted text cannot end its own brackets. */
export function encodePaste(text, bracketed) {
  const plain = text.replace(/\r?\n/g, "\r").replace(/[^\P{Cc}\t\r]/gu, "");
  return bracketed ? `\x1b[200~${plain}\x1b[201~` : plain;
}
