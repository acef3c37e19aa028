// A table with a search box and pages. Only one page is in the document, however long the list.
import { getAll, poll } from "./api.js";
import { arrange, el, fill } from "./dom.js";
import { count } from "./format.js";

export class List {
  #items = null;
  #page = 0;
  #rows = new Map();
  #body = el("tbody");
  #note = el("p.empty", {}, "Loading…");
  #problem = el("p.error", { role: "alert" });
  #range = el("span");
  #previous = el("button", { onclick: () => this.turnTo(this.#page - 1) }, "Previous");
  #next = el("button", { onclick: () => this.turnTo(this.#page + 1) }, "Next");
  #pager = el("footer", { hidden: true }, this.#range, this.#previous, this.#next);
  #search = el("input", { type: "search", placeholder: "Search", ariaLabel: "Search" });

  /** The items of the page that is shown. */
  shown = [];

  /**
   * columns: [title, cell(item), class?]; key(item) is unique; words(item) is what a search looks
   * in; passes(item) is a further filter; tools go beside the search box, and heading before it.
   */
  constructor(options) {
    this.options = { pageSize: 25, passes: () => true, ...options };
    const { columns, heading, tools, words } = options;
    const titles = columns.map(([title, , kind]) =>
      el(kind ? `th.${kind}` : "th", { scope: "col" }, title),
    );
    this.#search.oninput = () => this.turnTo(0);
    this.node = el(
      "section.card.list",
      { ariaLabel: options.label },
      el("div.tools", {}, heading && el("h2", {}, heading), words && this.#search, tools),
      this.#problem,
      el("div.scroll", {}, el("table", {}, el("thead", {}, el("tr", {}, titles)), this.#body)),
      this.#note,
      this.#pager,
    );
  }

  set(items) {
    this.#items = items;
    this.complain(null);
    this.draw();
  }

  complain(error) {
    fill(this.#problem, error?.message);
  }

  /** Keeps it filled from the API's list at that path. Returns a way to do so now. */
  track(path, signal, ms, toItems = (items) => items) {
    const step = async () => this.set(toItems(await getAll(path, signal)));
    return poll(ms, signal, step, (error) => this.complain(error));
  }

  turnTo(page) {
    this.#page = page;
    this.draw();
  }

  #matching() {
    const { passes, words } = this.options;
    const terms = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (text) => terms.every((term) => text.includes(term));
    return this.#items.filter(
      (item) =>
        passes(item) && (terms.length === 0 || matches(words(item).join(" ").toLowerCase())),
    );
  }

  #rowOf(item) {
    const { columns, key } = this.options;
    const blank = () =>
      el(
        "tr",
        {},
        columns.map(([, , kind]) => el(kind ? `td.${kind}` : "td")),
      );
    const row = this.#rows.get(key(item)) ?? blank();
    columns.forEach(([, cell], i) => fill(row.cells[i], cell(item)));
    return [key(item), row];
  }

  draw() {
    if (this.#items === null) return;
    const { pageSize, empty } = this.options;
    const items = this.#matching();
    const last = Math.max(Math.ceil(items.length / pageSize) - 1, 0);
    this.#page = Math.min(this.#page, last);
    const first = this.#page * pageSize;

    this.shown = items.slice(first, first + pageSize);
    this.#rows = new Map(this.shown.map((item) => this.#rowOf(item)));
    arrange(this.#body, [...this.#rows.values()]);
    fill(this.#note, items.length === 0 && (this.#items.length > 0 ? "Nothing matches." : empty));
    fill(
      this.#range,
      `${count(first + 1)}–${count(first + this.shown.length)} of ${count(items.length)}`,
    );
    this.#pager.hidden = last === 0;
    this.#previous.disabled = this.#page === 0;
    this.#next.disabled = this.#page === last;
  }
}
