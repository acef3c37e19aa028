// A shell in a sandbox: the session behind it, and the drawing of its screen as text.
import { call, sandboxPath, sleep } from "./api.js";
import { arrange, button, el, fill } from "./dom.js";
import { encodeKey, encodePaste } from "./keys.js";
import { PLAIN, Screen } from "./screen.js";
import { Vt } from "./vt.js";

const SHELL = ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];
const MESSAGE_MAX = 32768;
const BACKLOG_MAX = 1 << 20; // beyond which a guest's questions get no reply
const RETRIES = 30;
const FLOOD_LINES = 100;
const CALM_MS = 200;
const FLAGS = ["bold", "faint", "italic", "underline", "struck"];

function drawRun({ text, style, wide }, isCursor) {
  if (style === PLAIN && !wide && !isCursor) return text;
  const span = document.createElement("span");
  const [ink, paper] = [style.foreground ?? "", style.background ?? ""];
  span.textContent = text;
  span.className = [...FLAGS.filter((flag) => style[flag]), wide && "wide", isCursor && "cursor"]
    .filter(Boolean)
    .join(" ");
  span.style.color = style.inverse ? paper || "var(--screen)" : ink;
  span.style.backgroundColor = style.inverse ? ink || "var(--screen-ink)" : paper;
  return span;
}

function drawLine(node, cells, cursor) {
  const end =
    Math.max(
      cells.findLastIndex((cell) => cell.text !== " " || cell.style !== PLAIN),
      cursor,
    ) + 1;
  const runs = [];
  for (let x = 0; x < end; x++) {
    const [cell, last] = [cells[x], runs.at(-1)];
    if (cell.text === "" && cells[x - 1]?.wide) continue;
    const apart = cell.wide || x === cursor;
    if (last?.style === cell.style && !last.apart && !apart) last.text += cell.text || " ";
    else runs.push({ ...cell, text: cell.text || " ", apart, x });
  }
  node.replaceChildren(...runs.map((run) => drawRun(run, run.x === cursor)));
}

/** The screen and keyboard. onInput(text) and onResize() are its owner's to set. */
class Display {
  screen = new Screen(80, 24);
  vt = new Vt(this.screen, (text) => this.onReply(text));
  #nodes = new WeakMap();
  #cursorLine = null;
  #due = false;
  #calm;
  #lines = el("div.lines");
  #ruler = el("div.ruler", { ariaHidden: "true" }, "x".repeat(100));
  #keyboard = el("textarea", {
    ariaLabel: "Terminal input",
    autocapitalize: "off",
    spellcheck: false,
  });
  node = el("div.terminal", {}, this.#lines, this.#ruler, this.#keyboard);

  constructor(signal) {
    const observer = new ResizeObserver(() => this.fit());
    observer.observe(this.node);
    signal.addEventListener("abort", () => observer.disconnect());
    this.node.onmouseup = () => getSelection().isCollapsed && this.focus();
    this.#keyboard.onkeydown = (event) => this.#onKey(event);
    this.#keyboard.oninput = (event) => event.isComposing || this.#onText();
    this.#keyboard.addEventListener("compositionend", () => this.#onText());
    this.#keyboard.onpaste = (event) => {
      event.preventDefault();
      this.#type(encodePaste(event.clipboardData.getData("text/plain"), this.vt.bracketsPaste));
    };
  }

  focus() {
    this.#keyboard.focus({ preventScroll: true });
  }

  #type(text) {
    this.#lines.scrollTop = this.#lines.scrollHeight;
    this.onInput(text);
  }

  #onKey(event) {
    if (event.key === "Escape" && event.shiftKey) return this.#keyboard.blur();
    const text = encodeKey(event, this.vt.applicationKeys);
    if (text === null) return;
    event.preventDefault();
    this.#type(text);
  }

  #onText() {
    this.#type(this.#keyboard.value);
    this.#keyboard.value = "";
  }

  fit() {
    const { width, height } = this.#ruler.getBoundingClientRect();
    if (width === 0) return; // hidden
    const cols = Math.max(Math.floor((100 * this.#lines.clientWidth) / width), 20);
    const rows = Math.max(Math.floor(this.#lines.clientHeight / height), 5);
    if (cols !== this.screen.cols || rows !== this.screen.rows) {
      this.screen.resize(cols, rows);
      this.onResize();
    }
    this.#draw();
  }

  write(bytes) {
    this.vt.write(bytes);
    clearTimeout(this.#calm);
    this.#calm = setTimeout(() => this.#draw(), CALM_MS);
    if (!this.#due) requestAnimationFrame(() => this.#draw(this.#isFlooded));
    this.#due = true;
  }

  /** Lines come faster than anyone reads, so the history can wait for a pause. */
  get #isFlooded() {
    const line = this.screen.history.at(-FLOOD_LINES);
    return line !== undefined && !this.#nodes.has(line);
  }

  #draw(screenOnly = false) {
    const [s, box] = [this.screen, this.#lines];
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
    const cursorLine = s.showsCursor ? s.lines[s.y] : null;
    const nodes = [...(s.isAlternate || screenOnly ? [] : s.history), ...s.lines].map((line) => {
      if (!this.#nodes.has(line)) this.#nodes.set(line, el("div"));
      if (line.dirty || line === cursorLine || line === this.#cursorLine) {
        drawLine(this.#nodes.get(line), line.cells, line === cursorLine ? s.x : -1);
      }
      line.dirty = false;
      return this.#nodes.get(line);
    });
    arrange(box, nodes);
    if (atEnd) box.scrollTop = box.scrollHeight;
    this.#cursorLine = cursorLine;
    this.#due = false;
  }
}

/** One shell, from its start to its end. It is attached again when its connection is cut. */
class Shell {
  #socket = null;
  #seq = 0;
  #outcome = null;

  constructor(id, display, say) {
    Object.assign(this, { id, display, say });
    display.onInput = (text) => this.#sendText(text);
    display.onReply = (text) => this.#socket.bufferedAmount < BACKLOG_MAX && this.#sendText(text);
    display.onResize = () => this.#send(JSON.stringify({ type: "resize", ...this.#size }));
  }

  get #size() {
    return { cols: this.display.screen.cols, rows: this.display.screen.rows };
  }

  #send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  #sendText(text) {
    const bytes = new TextEncoder().encode(text);
    for (let at = 0; at < bytes.length; at += MESSAGE_MAX)
      this.#send(bytes.subarray(at, at + MESSAGE_MAX));
  }

  #onEvent(event) {
    if (event.type === "stdout" && event.seq > this.#seq) {
      this.#seq = event.seq;
      this.display.write(Uint8Array.from(atob(event.data_base64), (c) => c.charCodeAt(0)));
    } else if (event.type === "process_started") {
      this.say("Connected. Ctrl+Shift+V pastes, and Shift+Esc lets go of the keyboard.");
      this.display.onResize();
    } else if (event.type === "process_exited") {
      this.#outcome = `The shell ended with status ${event.exit_code}.`;
    } else if (event.type === "error") {
      this.say(event.message);
    } else if (event.type === "closed") {
      this.#outcome ??= `The session was closed: ${event.reason.replaceAll("_", " ")}.`;
    }
  }

  /** Resolves when the connection ends. */
  #attach({ url, token }) {
    const socket = (this.#socket = new WebSocket(
      new URL(url, location.origin.replace("http", "ws")),
    ));
    socket.onopen = () => socket.send(JSON.stringify({ type: "attach", token }));
    socket.onmessage = (message) => this.#onEvent(JSON.parse(message.data));
    return new Promise((resolve) => (socket.onclose = resolve));
  }

  async #newGrant(session) {
    this.say("Reconnecting…");
    for (let left = RETRIES; ; left--) {
      await sleep(1000);
      try {
        return (await call("POST", `${session}:token`)).attach;
      } catch (error) {
        if (error.status < 500 || left === 0) throw error;
      }
    }
  }

  /** Resolves to how it ended. Leaving the page, or the signal, ends it. */
  async run(signal) {
    const body = { command: SHELL, size: this.#size, env: { TERM: "xterm-256color" } };
    const made = await call("POST", `${sandboxPath(this.id)}/terminal-sessions`, { body });
    const session = `${sandboxPath(this.id)}/sessions/${made.id}`;
    const end = () => {
      this.#outcome ??= "The session was closed.";
      this.#socket?.close();
      call("DELETE", session, { keepalive: true }).catch(() => {});
    };
    signal.addEventListener("abort", end);
    addEventListener("pagehide", end);
    try {
      for (
        let grant = made.attach;
        grant && !signal.aborted;
        grant = await this.#newGrant(session)
      ) {
        await this.#attach(grant);
        if (this.#outcome) break;
      }
      return this.#outcome ?? "The session has ended.";
    } finally {
      signal.removeEventListener("abort", end);
      removeEventListener("pagehide", end);
      end();
    }
  }
}

export function terminalPanel(id, signal) {
  const [display, state] = [new Display(signal), el("p.quiet.state")];
  async function start() {
    const shell = new Shell(id, display, (text) => fill(state, text));
    fill(state, "Connecting…");
    display.write(new TextEncoder().encode("\x1bc"));
    display.fit();
    display.focus();
    const outcome = await shell.run(signal).catch((error) => error.message);
    fill(state, outcome, button("New shell", start));
  }
  queueMicrotask(start); // once it is in the document, and has a size
  return el("section", { ariaLabel: "Terminal" }, display.node, state);
}
