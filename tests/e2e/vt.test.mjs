// The dashboard's terminal emulator. test_vt.py runs this beside copies of its modules.
import assert from "node:assert/strict";
import { test } from "node:test";
import { encodeKey, encodePaste } from "./keys.js";
import { HISTORY_MAX, Screen } from "./screen.js";
import { Vt } from "./vt.js";

const encode = (text) => new TextEncoder().encode(text);
const textOf = (lines) =>
  lines
    .map((line) =>
      line.cells
        .map((cell) => cell.text)
        .join("")
        .trimEnd(),
    )
    .join("|");

function terminal() {
  const replies = [];
  const screen = new Screen(6, 3);
  return { screen, replies, vt: new Vt(screen, (text) => replies.push(text)) };
}

const SCREENS = [
  ["ab\r\ncd", "ab|cd|"],
  ["abcdef\r\ng", "abcdef|g|"],
  ["abcdefg", "abcdef|g|"],
  ["\x1b[?7labcdefg", "abcdeg||"],
  ["1\r\n2\r\n3\r\n4", "2|3|4"],
  ["abc\b\bX\tY", "aXc  Y||"],
  ["\x1b[2;3Hx\x1b[Ay\x1b[9999;9999Hz", "   y|  x|     z"],
  ["abcde\x1b[3G\x1b[K", "ab||"],
  ["abcde\x1b[3G\x1b[1K", "   de||"],
  ["abcde\x1b[2G\x1b[2P", "ade||"],
  ["abcde\x1b[2G\x1b[2@", "a  bcd||"],
  ["abcde\x1b[2G\x1b[2X", "a  de||"],
  ["ac\b\x1b[4hb", "abc||"],
  ["1\r\n2\r\n3\x1b[2H\x1b[J", "1||"],
  ["1\r\n2\r\n3\x1b[2H\x1b[L", "1||2"],
  ["1\r\n2\r\n3\x1b[H\x1b[M", "2|3|"],
  ["1\r\n2\r\n3\x1b[1;2r\x1b[2H\nx", "2|x|3"],
  ["1\x1b[H\x1bMx", "x|1|"],
  ["main\x1b[?1049hother\x1b[?1049l!", "main!||"],
  ["a\x1b7\r\nb\x1b8c", "ac|b|"],
  ["\x1b(0lqk\x1b(Bq", "┌─┐q||"],
  ["x\x1b[3b", "xxxx||"],
  ["abcde漢e\u0301", "abcde|漢e\u0301|"],
  ["a\x1b]0;title\x07b\x1b]8;;x\x1b\\c\x1bP1\r\n\x1b\\d", "abcd||"],
  ["a\u202e\u009b\x7f\x00b", "ab||"],
  ["a\x1b[1\x18b\x1b[>4;2mc", "abc||"],
];

test("output gives the screen that an xterm would, wherever it is cut", () => {
  for (const [output, expected] of SCREENS) {
    const bytes = encode(output);
    for (let cut = 0; cut < bytes.length; cut++) {
      const { screen, vt } = terminal();
      vt.write(bytes.subarray(0, cut));
      vt.write(bytes.subarray(cut));
      assert.equal(textOf(screen.lines), expected, JSON.stringify(output));
    }
  }
});

test("colours", () => {
  for (const [parameters, style] of [
    ["1;38;5;196", { bold: true, foreground: "rgb(255,0,0)" }],
    ["48;2;1;2;999;4", { background: "rgb(1,2,255)", underline: true }],
    ["38:2::1:2:3", { foreground: "rgb(1,2,3)" }],
    ["48;5;232", { background: "rgb(8,8,8)" }],
    ["97;1;0", {}],
  ]) {
    const { screen, vt } = terminal();
    vt.write(encode(`\x1b[${parameters}m`));
    assert.deepEqual(screen.style, style);
  }
});

test("keys and pastes", () => {
  const press = (key, held = {}, application = false) =>
    encodeKey(
      {
        key,
        shiftKey: false,
        altKey: false,
        ctrlKey: false,
        getModifierState: () => false,
        ...held,
      },
      application,
    );
  assert.deepEqual(
    [
      press("a"),
      press("c", { ctrlKey: true }),
      press("b", { altKey: true }),
      press("V", { ctrlKey: true, shiftKey: true }),
    ],
    [null, "\x03", "\x1bb", null],
  );
  assert.deepEqual(
    [
      press("ArrowUp"),
      press("ArrowUp", {}, true),
      press("ArrowLeft", { ctrlKey: true }),
      press("Delete"),
    ],
    ["\x1b[A", "\x1bOA", "\x1b[1;5D", "\x1b[3~"],
  );
  assert.equal(encodePaste("a\x1b[201~\x03\tb\n", true), "\x1b[200~a[201~\tb\r\x1b[201~");
});

test("no output breaks the grid, grows it, or chooses a reply", () => {
  const pieces = [..."\x1b\x07\r\n\t\b;:?!(0漢\u0301\u202e]P@ABCDEFGHJKLMSTXZbcdfhlmnrstu78"];
  pieces.push(
    ...Array(12).fill("\x1b["),
    "\x1b[?1049",
    "\x1b[38;",
    "1",
    "2",
    "4",
    "5",
    "6",
    "9".repeat(400),
  );
  let seed = 1;
  const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
  const { screen, vt, replies } = terminal();

  for (let round = 0; round < 30000; round++) {
    if (below(50) === 0) screen.resize(2 + below(9), 1 + below(6));
    if (below(9) === 0) vt.write(Uint8Array.of(below(256)));
    vt.write(encode(Array.from({ length: 8 }, () => pieces[below(pieces.length)]).join("")));
    assert.ok(screen.x >= 0 && screen.x < screen.cols && screen.y >= 0 && screen.y < screen.rows);
    assert.equal(screen.lines.length, screen.rows);
    assert.ok(
      screen.lines.every(
        ({ cells }) => cells.length === screen.cols && cells.every((c) => c.text.length < 10),
      ),
    );
  }
  vt.write(encode("\x18\x1bc" + "\n".repeat(3 * HISTORY_MAX)));
  assert.ok(screen.history.length >= HISTORY_MAX && screen.history.length < 2 * HISTORY_MAX);
  assert.ok(replies.length > 0);
  for (const reply of replies) assert.match(reply.slice(1), /^\[(\?1;2c|\d+;\d+R)$/);
});
