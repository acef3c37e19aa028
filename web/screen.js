// A terminal's grid of characters. It knows nothing of escape sequences or of the document.

export const PLAIN = Object.freeze({});
export const HISTORY_MAX = 2000;
const MARKS_MAX = 8; // UTF-16 units in one cell

const clamp = (n, low, high) => Math.min(Math.max(n, low), high);

/**
 * A line is { cells, dirty }, and a cell { text, style }, which is never changed. The cell after a
 * wide character has no text.
 */
export class Screen {
  history = [];
  lines = [];
  #main = null; // the lines, while the alternate ones are shown

  constructor(cols, rows) {
    Object.assign(this, { cols, rows });
    this.reset();
  }

  reset() {
    this.softReset();
    this.#main = null;
    this.lines = this.#blankLines(this.rows);
    this.moveTo(0, 0);
  }

  softReset() {
    this.style = PLAIN;
    this.top = 0;
    this.bottom = this.rows - 1;
    this.wraps = this.showsCursor = true;
    this.inserts = false;
    this.saved = { x: 0, y: 0, style: PLAIN };
  }

  get isAlternate() {
    return this.#main !== null;
  }

  #blanks(count) {
    const style = this.style.background ? { background: this.style.background } : PLAIN;
    return Array(count).fill({ text: " ", style });
  }

  #blankLines(count) {
    return Array.from({ length: count }, () => ({ cells: this.#blanks(this.cols), dirty: true }));
  }

  /** The cells of the cursor's line, to be changed. */
  #edit() {
    this.lines[this.y].dirty = true;
    return this.lines[this.y].cells;
  }

  #remember(lines) {
    this.history.push(...lines);
    if (this.history.length > HISTORY_MAX * 1.1)
      this.history.splice(0, this.history.length - HISTORY_MAX);
  }

  moveTo(x, y) {
    this.x = clamp(x, 0, this.cols - 1);
    this.y = clamp(y, 0, this.rows - 1);
    this.atEdge = false; // the next character wraps
  }

  /** Up or down, but not out of the scrolling region. */
  moveBy(rows) {
    const [top, bottom] = [
      this.y >= this.top ? this.top : 0,
      this.y <= this.bottom ? this.bottom : this.rows - 1,
    ];
    this.moveTo(this.x, clamp(this.y + rows, top, bottom));
  }

  save() {
    this.saved = { x: this.x, y: this.y, style: this.style };
  }

  restore() {
    this.moveTo(this.saved.x, this.saved.y);
    this.style = this.saved.style;
  }

  put(text, width) {
    if (this.wraps && (this.atEdge || this.x + width > this.cols)) {
      this.moveTo(0, this.y);
      this.lineFeed();
    }
    this.x = Math.min(this.x, this.cols - width);
    if (this.inserts) this.shiftCells(width);
    const cells = this.#edit();
    cells[this.x] = { text, style: this.style, wide: width === 2 };
    if (width === 2) cells[this.x + 1] = { text: "", style: this.style };
    this.atEdge = this.x + width === this.cols;
    this.x = Math.min(this.x + width, this.cols - 1);
  }

  /** Adds an accent to the character before the cursor. */
  combine(mark) {
    const cells = this.#edit();
    let x = this.atEdge ? this.x : this.x - 1;
    if (cells[x]?.text === "") x--;
    if (cells[x]?.text.length < MARKS_MAX) cells[x] = { ...cells[x], text: cells[x].text + mark };
  }

  /** Moves the lines from `top` to the region's end up, or for a negative count down. */
  scroll(count, top = this.top) {
    const n = Math.min(Math.abs(count), this.bottom - top + 1);
    const [from, to] = count > 0 ? [top, this.bottom - n + 1] : [this.bottom - n + 1, top];
    const gone = this.lines.splice(from, n);
    this.lines.splice(to, 0, ...this.#blankLines(n));
    return gone;
  }

  lineFeed() {
    if (this.y !== this.bottom) return this.moveTo(this.x, this.y + 1);
    const gone = this.scroll(1);
    if (this.top === 0 && !this.isAlternate) this.#remember(gone);
    this.atEdge = false;
  }

  reverseFeed() {
    if (this.y === this.top) this.scroll(-1);
    else this.moveTo(this.x, this.y - 1);
  }

  /** Inserts lines at the cursor, or for a negative count deletes them. */
  shiftLines(count) {
    if (this.y < this.top || this.y > this.bottom) return;
    this.scroll(-count, this.y);
    this.moveTo(0, this.y);
  }

  /** The same for cells. */
  shiftCells(count) {
    const [cells, n] = [this.#edit(), Math.min(Math.abs(count), this.cols - this.x)];
    if (count > 0) cells.splice(this.x, 0, ...this.#blanks(n));
    else cells.push(...this.#blanks(cells.splice(this.x, n).length));
    cells.length = this.cols;
  }

  eraseCells(from, to) {
    this.#edit().fill(this.#blanks(1)[0], from, to);
  }

  eraseLines(from, to) {
    this.lines.splice(from, to - from, ...this.#blankLines(to - from));
  }

  setRegion(top, bottom) {
    bottom = Math.min(bottom, this.rows - 1);
    if (top >= bottom) return;
    Object.assign(this, { top, bottom });
    this.moveTo(0, 0);
  }

  useAlternate(wanted) {
    if (wanted === this.isAlternate) return;
    [this.#main, this.lines] = wanted
      ? [this.lines, this.#blankLines(this.rows)]
      : [null, this.#main];
  }

  /** Lines are cut or padded, and not wrapped anew. */
  resize(cols, rows) {
    const excess = Math.max(this.y + 1 - rows, 0);
    const gone = this.lines.splice(0, excess);
    if (!this.isAlternate) this.#remember(gone);
    Object.assign(this, { cols, rows, top: 0, bottom: rows - 1 });
    for (const lines of [this.lines, this.#main ?? this.lines]) {
      lines.push(...this.#blankLines(rows));
      lines.length = rows;
      for (const line of lines) {
        line.cells = [...line.cells, ...this.#blanks(cols)].slice(0, cols);
        line.dirty = true;
      }
    }
    this.moveTo(this.x, this.y - excess);
  }
}
