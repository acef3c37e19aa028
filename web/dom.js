// Building the page. Every string becomes a text node: nothing here parses markup.

// Controls, and what is invisible or reorders its neighbours.
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

export function legible(text) {
  return String(text).replace(UNSEEN, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false)
    .map((child) => (child instanceof Node ? child : legible(child)));
}

/** `kind` is a tag and its classes, as in "td.number". Properties are always ours. */
export function el(kind, properties, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  if (classes.length > 0) node.classList.add(...classes);
  node.append(...nodesOf(children));
  return node;
}

/** Replaces the children, unless they would look the same: a selection or a click survives. */
export function fill(node, ...children) {
  const next = el("div", {}, children).childNodes;
  const old = node.childNodes;
  if (next.length !== old.length || [...next].some((child, i) => !child.isEqualNode(old[i]))) {
    node.replaceChildren(...next);
  }
}

/** Makes `nodes` the children, and leaves alone those that are in their place. */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** On one line, with all of it as a tip. */
export function clipped(text, kind = "span") {
  return el(`${kind}.clipped`, { title: legible(text ?? "") }, text);
}

export function badge(word) {
  const node = el("span.badge", {}, word);
  node.dataset.word = word;
  return node;
}

export function notify(text, isError = false) {
  const notices = document.getElementById("notices");
  const notice = el(isError ? "p.error" : "p", { onclick: () => notice.remove() }, text);
  notices.append(notice);
  if (notices.children.length > 4) notices.firstChild.remove();
  setTimeout(() => notice.remove(), isError ? 20000 : 5000);
}

/** It is disabled while `act` runs, and shows why that failed. */
export function button(label, act, kind = "button") {
  async function onclick() {
    node.disabled = true;
    try {
      await act();
    } catch (error) {
      if (error.name !== "AbortError") notify(error.message, true);
    }
    node.disabled = false;
  }
  const node = el(kind, { type: "button", onclick }, label);
  return node;
}

/** Resolves to whether the user agreed. Enter agrees only in a field of the body. */
export function confirmed(title, body, verb, kind = "button.primary") {
  const dialog = el(
    "dialog",
    {},
    el("h2", {}, title),
    el("div", {}, body),
    el(
      "footer",
      {},
      el("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
      el(kind, { onclick: () => dialog.close("yes") }, verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  const field = dialog.querySelector("input");
  field?.focus();
  field?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.repeat || event.isComposing) return;
    event.preventDefault();
    dialog.close("yes");
  });
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** Buttons of which one is pressed: at first, the first. */
export function choice(labels, onChoose, kind = "div.choice") {
  const buttons = labels.map((label, i) =>
    el("button", { ariaPressed: String(i === 0), onclick: () => choose(i) }, label),
  );
  function choose(index) {
    buttons.forEach((node, i) => (node.ariaPressed = String(i === index)));
    onChoose(labels[index]);
  }
  return el(kind, { role: "group" }, buttons);
}
