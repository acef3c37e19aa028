// Reads a guest's output as an xterm would, as far as drawing goes (ECMA-48, and xterm's
// ctlseqs). Strings (titles, links, the clipboard, images) are skipped without being stored,
// and the only replies are fixed ones and the cursor's place.
import { PLAIN } from "./screen.js";

const SEQUENCE_MAX = 128;
const NUMBER_MAX = 9999;
const TAB = 8;

const MARK = /[\p{Mn}\p{Me}]/u;
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u;
const WIDE =
  /[\p{Emoji_Presentation}\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}]/u;
// DEC's line drawing set, from "`" to "~".
const DRAWING = "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

const COLOURS = [
  "#1d2330",
  "#f2706b",
  "#63c779",
  "#e2bb5a",
  "#6ba4f7",
  "#c790f0",
  "#58c7d4",
  "#c9d0dc",
  "#6f7a8c",
  "#ff948f",
  "#87e29a",
  "#f5d47d",
  "#92bdff",
  "#dcb0ff",
  "#83e0ea",
  "#ffffff",
];

const rgb = (...parts) => `rgb(${parts.map((n = 0) => Math.min(n, 255))})`;

function colour(n = 0) {
  if (n < 16) return COLOURS[n];
  if (n >= 232) return rgb(...Array(3).fill(10 * n - 2312));
  const steps = [(n - 16) / 36, ((n - 16) / 6) % 6, (n - 16) % 6].map(Math.floor);
  return rgb(...steps.map((step) => (step > 0 ? 55 + 40 * step : 0)));
}

const ATTRIBUTES = {
  1: { bold: true },
  2: { faint: true },
  3: { italic: true },
  4: { underline: true },
  7: { inverse: true },
  9: { struck: true },
  22: { bold: false, faint: false },
  23: { italic: false },
  24: { underline: false },
  27: { inverse: false },
  29: { struck: false },
  39: { foreground: null },
  49: { background: null },
};

/** What follows 38 or 48: 5 and an index, or 2 and three parts. Takes them from the list. */
function takeColour(list) {
  return list.shift() === 5 ? colour(list.shift()) : rgb(list.shift(), list.shift(), list.shift());
}

/** Each group is a parameter, with the parts that followed it after colons. */
function restyle(style, groups) {
  const list = groups.flatMap(([n, ...parts]) => {
    if (parts.length === 0) return [n];
    if (n === 4) return [parts[0] === 0 ? 24 : 4];
    return parts[0] === 2 ? [n, 2, ...parts.slice(-3)] : [n, ...parts];
  });
  while (list.length > 0) {
    const n = list.shift();
    const layer = (n >= 30 && n < 40) || (n >= 90 && n < 100) ? "foreground" : "background";
    if (n === 0) style = PLAIN;
    else if (n === 58) takeColour(list);
    else if (n === 38 || n === 48) style = { ...style, [layer]: takeColour(list) };
    else if (n in ATTRIBUTES) style = { ...style, ...ATTRIBUTES[n] };
    else if (n % 10 < 8 && n >= 30 && n < 50) style = { ...style, [layer]: COLOURS[n % 10] };
    else if (n % 10 < 8 && n >= 90 && n < 110) style = { ...style, [layer]: COLOURS[8 + (n % 10)] };
  }
  return style;
}

function eraseLine(s, how) {
  s.eraseCells(how === 0 ? s.x : 0, how === 1 ? s.x + 1 : s.cols);
}

function eraseScreen(s, how) {
  if (how > 2) return void (s.history.length = 0);
  eraseLine(s, how);
  if (how !== 0) s.eraseLines(0, s.y);
  if (how !== 1) s.eraseLines(s.y + 1, s.rows);
}

// By final byte. n is the first parameter, or 1; p has them all, with 0 for an absent one.
const SEQUENCES = {
  "@": (s, n) => s.shiftCells(n),
  A: (s, n) => s.moveBy(-n),
  B: (s, n) => s.moveBy(n),
  C: (s, n) => s.moveTo(s.x + n, s.y),
  D: (s, n) => s.moveTo(s.x - n, s.y),
  E: (s, n) => s.moveTo(0, s.y + n),
  F: (s, n) => s.moveTo(0, s.y - n),
  G: (s, n) => s.moveTo(n - 1, s.y),
  H: (s, n, p) => s.moveTo((p[1] || 1) - 1, n - 1),
  J: (s, n, p) => eraseScreen(s, p[0]),
  K: (s, n, p) => eraseLine(s, p[0]),
  L: (s, n) => s.shiftLines(n),
  M: (s, n) => s.shiftLines(-n),
  P: (s, n) => s.shiftCells(-n),
  S: (s, n) => s.scroll(n),
  T: (s, n) => s.scroll(-n),
  X: (s, n) => s.eraseCells(s.x, s.x + n),
  Z: (s, n) => s.moveTo((Math.ceil(s.x / TAB) - n) * TAB, s.y),
  d: (s, n) => s.moveTo(s.x, n - 1),
  f: (s, n, p) => SEQUENCES.H(s, n, p),
  h: (s, n) => (s.inserts ||= n === 4),
  l: (s, n) => (s.inserts &&= n !== 4),
  r: (s, n, p) => s.setRegion(n - 1, (p[1] || s.rows) - 1),
  s: (s) => s.save(),
  u: (s) => s.restore(),
};

const CONTROLS = {
  "\b": (s) => s.moveTo(s.x - 1, s.y),
  "\t": (s) => s.moveTo((Math.floor(s.x / TAB) + 1) * TAB, s.y),
  "\n": (s) => s.lineFeed(),
  "\v": (s) => s.lineFeed(),
  "\f": (s) => s.lineFeed(),
  "\r": (s) => s.moveTo(0, s.y),
};

const ESCAPES = {
  7: (s) => s.save(),
  8: (s) => s.restore(),
  D: (s) => s.lineFeed(),
  E: (s) => (s.moveTo(0, s.y), s.lineFeed()),
  M: (s) => s.reverseFeed(),
  c: (s) => s.reset(),
};

export class Vt {
  applicationKeys = false;
  bracketsPaste = false;
  #decoder = new TextDecoder();
  #state = this.#text;
  #sequence = "";
  #drawsLines = false;
  #last = " ";

  constructor(screen, reply) {
    Object.assign(this, { screen, reply });
  }

  /** Bytes, cut anywhere. */
  write(bytes) {
    for (const c of this.#decoder.decode(bytes, { stream: true })) {
      if (c === "\x1b") this.#enter(this.#escape);
      else if (c === "\x18" || c === "\x1a") this.#enter(this.#text);
      else if (c < " " && this.#state !== this.#string) CONTROLS[c]?.(this.screen);
      else this.#state(c);
    }
  }

  #enter(state) {
    this.#state = state;
    this.#sequence = "";
  }

  #collect(c) {
    if (this.#sequence.length < SEQUENCE_MAX) this.#sequence += c;
  }

  #text(c) {
    if (this.#drawsLines && c >= "`" && c <= "~") c = DRAWING[c.charCodeAt(0) - 0x60];
    if (c > "~" && UNSEEN.test(c)) return;
    if (c > "~" && MARK.test(c)) return this.screen.combine(c);
    this.screen.put(c, c > "~" && WIDE.test(c) ? 2 : 1);
    this.#last = c;
  }

  /** It ends at a bell, or at the escape that starts its terminator. */
  #string(c) {
    if (c === "\x07") this.#enter(this.#text);
  }

  #escape(c) {
    if (c < "0") return this.#collect(c);
    const before = this.#sequence;
    this.#enter(this.#text);
    if (before === "(") this.#drawsLines = c === "0";
    if (before !== "") return;
    if (c === "[") this.#enter(this.#control);
    else if ("]PX^_".includes(c)) this.#enter(this.#string);
    else ESCAPES[c]?.(this.screen);
    if (c === "c") this.#drawsLines = this.applicationKeys = this.bracketsPaste = false;
  }

  #control(c) {
    if (c < "@") return this.#collect(c);
    const [, prefix, digits, suffix] = /^([<-?]?)([\d;:]*)(.*)$/.exec(this.#sequence);
    const groups = digits
      .split(";")
      .map((group) => group.split(":").map((n) => Math.min(Number(n), NUMBER_MAX)));
    const p = groups.map((group) => group[0]);
    const [s, name] = [this.screen, prefix + suffix + c];

    this.#enter(this.#text);
    if (name === "m") s.style = restyle(s.style, groups);
    else if (name === "?h" || name === "?l") p.forEach((mode) => this.#setMode(mode, c === "h"));
    else if (name === "!p") s.softReset();
    else if (name === "b")
      for (let i = Math.min(p[0] || 1, s.cols); i > 0; i--) this.#text(this.#last);
    else if (name === "c") this.reply("\x1b[?1;2c");
    else if (name === "n" && p[0] === 6) this.reply(`\x1b[${s.y + 1};${s.x + 1}R`);
    else if (name === c) SEQUENCES[c]?.(s, p[0] || 1, p);
  }

  #setMode(mode, on) {
    const s = this.screen;
    if (mode === 1) this.applicationKeys = on;
    if (mode === 7) s.wraps = on;
    if (mode === 25) s.showsCursor = on;
    if (mode === 2004) this.bracketsPaste = on;
    if (mode === 1049 && on) s.save();
    if (mode === 47 || mode === 1047 || mode === 1049) s.useAlternate(on);
    if (mode === 1049 && !on) s.restore();
  }
}
