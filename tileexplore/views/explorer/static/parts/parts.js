// Small pieces that every tab uses.

import { h, fill } from "../../../static/dom.js";

export const button = (text, onclick, more = {}) =>
  h("button.te-button", { type: "button", onclick, ...more }, text);
export const empty = (...text) => h("div.te-nothing", text);
export const problem = (part) =>
  part.absent ? empty(part.error) : h("div.te-error", { role: "alert" }, part.error);
// Of a place (see places.py): "17", or in a helper "17 in name"; and the number alone, where room is short.
export const lineOf = (place) => place?.split(":")[1];
export const lineNumber = (place) => lineOf(place)?.split(" ")[0];
export const whole = (n) => n.toLocaleString("en");
export const size = (n) => (n < 1024 ? `${n} B` : `${+(n / 1024).toFixed(1)} KiB`);

// `options` are strings, or [value, text].
export function menu(label, options, value, onChange, shown = label) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const onchange = () => onChange(pairs[select.selectedIndex][0]);
  const select = h(
    "select.te-menu",
    { "aria-label": label, onchange },
    pairs.map(([, text]) => h("option", text)),
  );
  const el = h("label.te-control", shown, select);
  el.set = (chosen) => (select.selectedIndex = pairs.findIndex(([option]) => option === chosen));
  el.set(value);
  return el;
}

// Makes an element act as a button, for the keyboard too.
export function pressable(el, onPress) {
  el.setAttribute("tabindex", 0);
  el.addEventListener("click", (event) => event.target.closest("button") || onPress());
  el.addEventListener("keydown", (event) => {
    if (event.target !== el || (event.key !== "Enter" && event.key !== " ")) return;
    event.preventDefault();
    onPress();
  });
  return el;
}

// A table of `items`. A column is [heading, item => content, "number" or another class].
// `el.mark(chosen, isRelated)` shows which row is chosen, and which others belong to the selection.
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
  el.mark = (chosen, isRelated = () => false) =>
    rows.forEach((row, k) => {
      row.setAttribute("aria-selected", items[k] === chosen);
      row.classList.toggle("te-on", isRelated(items[k]));
      if (items[k] === chosen) requestAnimationFrame(() => reveal(el, row, head.offsetHeight));
    });
  return el;
}

// Scrolls `box` alone, and never the notebook around it.
function reveal(box, el, above = 0) {
  const [outer, inner] = [box.getBoundingClientRect(), el.getBoundingClientRect()];
  if (inner.top < outer.top + above || inner.bottom > outer.top + box.clientHeight)
    box.scrollTop += inner.top - outer.top - box.clientHeight / 3;
}

// Fills `el` with `draw(part)` when the part comes, unless something newer has been asked of it by then.
export async function whenReady(el, promise, draw, waiting = "Working…") {
  const ticket = (el.ticket = {});
  const slow = setTimeout(() => el.ticket === ticket && fill(el, empty(waiting)), 150);
  const part = await promise;
  clearTimeout(slow);
  if (el.ticket === ticket) fill(el, part.error ? problem(part) : draw(part));
}

export function copyButton(label, text) {
  const el = button(label, async () => {
    const done = await navigator.clipboard?.writeText(text()).then(
      () => true,
      () => false,
    );
    el.textContent = done ? "Copied" : "Select it to copy";
    setTimeout(() => (el.textContent = label), 1500);
  });
  return el;
}

// The item that the selection names; or else the one on show, if it is on the selected line; or else one that is.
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
