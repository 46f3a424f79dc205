// Small pieces that every tab uses.

import { fill, h } from "../../../static/dom.js";

/** @type {(text: string, onclick: () => void, attributes?: object) => HTMLButtonElement} */
export const button = (text, onclick, more = {}) =>
  h("button.te-button", { type: "button", onclick, ...more }, text);
export const empty = (...text) => h("div.te-nothing", text);
export const problem = (part) =>
  part.absent ? empty(part.error) : h("div.te-error", { role: "alert" }, part.error);
/**
 * Of a place (see places.py): "17", or in a helper "17 in name"; and the number alone, where room is short.
 * @type {(place: string | undefined) => string | undefined}
 */
export const lineOf = (place) => place?.split(":")[1];
export const lineNumber = (place) => lineOf(place)?.split(" ")[0];
/** @type {(n: number) => string} */
export const whole = (n) => n.toLocaleString("en");
/** @type {(share: number) => string} */
export const percent = (share) => `${Math.round(100 * share)}%`;
/** @type {(n: number) => string} */
export const size = (n) => (n < 1024 ? `${n} B` : `${+(n / 1024).toFixed(1)} KiB`);

/**
 * @param {string} label
 * @param {(string | [Data, string])[]} options
 * @param {Data} value
 * @param {(value: Data) => void} onChange
 * @param {unknown} [shown]
 */
export function menu(label, options, value, onChange, shown = label) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const onchange = () => onChange(pairs[select.selectedIndex][0]);
  const select = h(
    "select.te-menu",
    { "aria-label": label, onchange },
    pairs.map(([, text]) => h("option", text)),
  );
  const el = h("label.te-control", shown, select);
  const set = (chosen) => {
    select.selectedIndex = pairs.findIndex(([option]) => option === chosen);
  };
  set(value);
  return Object.assign(el, { set });
}

/**
 * Makes an element act as a button, for the keyboard too.
 * @type {<E extends HTMLElement>(el: E, onPress: () => void) => E}
 */
export function pressable(el, onPress) {
  el.tabIndex = 0;
  el.addEventListener("click", (event) => {
    if (!(event.target instanceof Element && event.target.closest("button"))) onPress();
  });
  el.addEventListener("keydown", (event) => {
    if (event.target !== el || (event.key !== "Enter" && event.key !== " ")) return;
    event.preventDefault();
    onPress();
  });
  return el;
}

/**
 * A table of `items`.
 * `el.mark(chosen, isRelated)` shows which row is chosen, and which others belong to the selection.
 * @param {string} label
 * @param {Column[]} columns
 * @param {Data[]} items
 * @param {(item: Data) => void} [onPick]
 */
export function table(label, columns, items, onPick) {
  const cell = (tag, kind, content) => h(kind ? `${tag}.te-${kind}` : tag, content);
  const rows = items.map((item) => {
    const row = h(
      "tr",
      columns.map(([, content, kind]) => cell("td", kind, content(item))),
    );
    return onPick ? pressable(row, () => onPick(item)) : row;
  });
  const head = h(
    "thead",
    h(
      "tr",
      columns.map(([heading, , kind]) => cell("th", kind === "number" && kind, heading)),
    ),
  );
  const el = h("div.te-table", h("table", { "aria-label": label }, head, h("tbody", rows)));
  /** @type {(chosen: Data, isRelated?: (item: Data) => boolean) => void} */
  const mark = (chosen, isRelated = () => false) =>
    rows.forEach((row, k) => {
      row.setAttribute("aria-selected", `${items[k] === chosen}`);
      row.classList.toggle("te-on", isRelated(items[k]));
      if (items[k] === chosen) requestAnimationFrame(() => reveal(el, row, head.offsetHeight));
    });
  return Object.assign(el, { mark });
}

// Scrolls `box` alone, and never the notebook around it.
function reveal(box, el, above = 0) {
  const [outer, inner] = [box.getBoundingClientRect(), el.getBoundingClientRect()];
  if (inner.top < outer.top + above || inner.bottom > outer.top + box.clientHeight)
    box.scrollTop += inner.top - outer.top - box.clientHeight / 3;
}

const tickets = new WeakMap();

/**
 * Fills `el` with `draw(part)` when the part comes, unless something newer has been asked of it by then.
 * @param {HTMLElement} el
 * @param {Promise<Data>} promise
 * @param {(part: Data) => unknown} draw
 */
export async function whenReady(el, promise, draw, waiting = "Working…") {
  const ticket = {};
  tickets.set(el, ticket);
  const isLatest = () => tickets.get(el) === ticket;
  const slow = setTimeout(() => isLatest() && fill(el, empty(waiting)), 150);
  const part = await promise;
  clearTimeout(slow);
  if (isLatest()) fill(el, part.error ? problem(part) : draw(part));
}

/** @type {<T, K>(items: T[], keyOf: (item: T) => K) => [K, T[]][]} */
export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  }
  return [...groups];
}

/** @type {(name: string, text: string) => void} */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

/** @type {(seconds: number) => string} */
export function duration(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${+(seconds * scale).toPrecision(3)} ${unit}`;
}

/** @type {(label: string, text: () => string) => HTMLButtonElement} */
export function copyButton(label, text) {
  const el = button(label, async () => {
    const done = await navigator.clipboard?.writeText(text()).then(
      () => true,
      () => false,
    );
    el.textContent = done ? "Copied" : "Select it to copy";
    setTimeout(() => {
      el.textContent = label;
    }, 1500);
  });
  return el;
}

/**
 * The item that the selection names; or else the one on show, if it is on the selected line; or else one that is.
 * @param {Data[]} items
 * @param {Picked} selection
 * @param {(item: Data) => boolean} isNamed
 * @param {Data} shown
 */
export function chosen(items, { place }, isNamed, shown) {
  const here = (item) => item?.places.includes(place);
  const named = items.filter(isNamed);
  return (
    (named.includes(shown) ? shown : (named.find(here) ?? named[0])) ??
    (here(shown) ? shown : items.find(here)) ??
    shown ??
    items[0]
  );
}
