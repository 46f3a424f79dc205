// Lines of source, IR, CUDA, PTX or SASS: coloured, and tied to the selected source line.

import { fill, h } from "../../../static/dom.js";
import { lineNumber, lineOf, percent } from "./parts.js";

export const ROW = 17; // pixels, as in code.css
const CHUNK = 24; // lines that are laid out and coloured together, when they scroll into sight
const KINDS = ["comment", "string", "keyword", "value", "number"];
const rules = (...groups) => new RegExp(groups.map((group) => `(${group.source})`).join("|"), "g");
const STRING = /"""[\s\S]*?"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/;
const NUMBER = /(?<![\w.])\d[\w.]*/;
const RULES = {
  python: rules(
    /#.*/,
    STRING,
    /\b(?:def|for|in|if|elif|else|while|return|and|or|not|lambda|pass|assert|is|None|True|False)\b/,
    /@?\bte\.\w+/,
    NUMBER,
  ),
  cuda: rules(
    /\/\/.*|^#line.*/,
    STRING,
    /#\w+|\b(?:for|if|else|while|return|const|extern|void|auto|int|unsigned|float|bool|__\w+__)\b/,
    /\b\w+::\w+/,
    NUMBER,
  ),
  llvm: rules(/;.*/, STRING, /(?<=^ +|= )[a-z]+\b|^(?:define|declare)\b/, /[%@][\w.]+/, NUMBER),
  amdgcn: rules(/;.*/, STRING, /(?<=^ +)\w+/, /\b[sva](?:\d+\b|\[\d+:\d+\])/, NUMBER),
  xe: rules(/\/\/.*/, STRING, /(?<=^ +(?:\(\S+\) )?)[a-z][\w.]*/, /\b(?:r|f|a|acc)\d+(?:\.\d+)?/, NUMBER),
  ir: rules(
    /\/\/.*|\/\*.*?\*\/|\btile\.(?:scalar|handle)<\w+>/,
    STRING,
    /\b(?!tile\.tensor|thread\.array)[a-z]\w*(?:\.[\w:]+)+|\b(?!U?[RP](?:\d+|Z|T)\b)[A-Z][A-Z\d]{2,}[\w.]*/,
    /[%#][\w.]+|\bU?[RP](?:\d+|Z|T)\b/,
    NUMBER,
  ),
};

/**
 * @param {string} text
 * @param {string} language
 */
export function colored(text, language) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(RULES[language] ?? RULES.ir)) {
    pieces.push(
      text.slice(end, match.index),
      h(`span.te-${KINDS[match.slice(1).findIndex(Boolean)]}-token`, match[0]),
    );
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}

/**
 * A line's share of the time, for its margin.
 * @type {(share: number | undefined) => HTMLElement}
 */
export const heatCell = (share) =>
  h("u.te-heat", { style: share && `--te-share: ${percent(0.1 + 0.6 * share)}` }, share && percent(share));

/** @type {(listing: Data) => Row[]} */
export const rowsOf = ({ lines, at, places }) => lines.map((text, k) => ({ text, places: places[at[k]] }));

/**
 * `el.mark(place)` lights the rows of a place and gives their positions; `el.show(k)` scrolls to one
 * that is out of sight, putting row `top` first if that is given. Long lines scroll, or if `wraps` go on below.
 * @param {string} label
 * @param {Row[]} rows
 * @param {string} language
 * @param {(row: Row) => void} onPick
 */
export function code(label, rows, language, onPick, wraps = false) {
  const lines = rows.map(({ text, places, margin, kind }, k) =>
    h(
      kind ? `div.te-line.te-${kind}` : "div.te-line",
      { "data-row": k },
      h("i", { title: places[0] && `line ${lineOf(places[0])}` }, margin ?? lineNumber(places[0])),
      h("span", { style: wraps && `--te-hang: ${text.search(/\S|$/) + 4}ch` }, text),
    ),
  );
  const chunks = [];
  for (let k = 0; k < rows.length; k += CHUNK) {
    const some = lines.slice(k, k + CHUNK);
    chunks.push(h("div.te-chunk", { style: !wraps && `height: ${some.length * ROW}px` }, some));
  }
  const widest = rows.reduce((most, row) => Math.max(most, row.text.length), 0);
  const el = h(
    wraps ? "div.te-code.te-wraps" : "div.te-code",
    { tabindex: 0, role: "group", "aria-label": label },
    h("div", { style: !wraps && `min-width: calc(${widest}ch + 56px)` }, chunks),
  );
  const color = (chunk) => {
    observer.unobserve(chunk);
    for (const line of chunk.children)
      if (rows[line.dataset.row].kind !== "gap")
        fill(line.lastChild, colored(line.lastChild.textContent, language));
  };
  const observer = new IntersectionObserver(
    (entries) => {
      for (const entry of entries) if (entry.isIntersecting) color(entry.target);
    },
    { root: el, rootMargin: "100px" },
  );
  for (const chunk of chunks.slice(1)) observer.observe(chunk);
  chunks.slice(0, 1).forEach(color);

  let cursor = -1;
  function pick(k) {
    lines[cursor]?.classList.remove("te-cursor");
    cursor = k;
    lines[k].classList.add("te-cursor");
    onPick(rows[k]);
  }
  const topOf = (k) => (wraps && k > 0 ? lines[k].offsetTop : k * ROW);
  const inSight = (k) => topOf(k) >= el.scrollTop && topOf(k) + ROW <= el.scrollTop + el.clientHeight;
  const show = (k, top = k - Math.floor(el.clientHeight / ROW / 4)) => {
    if (!inSight(k)) el.scrollTop = topOf(top);
  };
  const mark = (place) => {
    const found = [];
    for (const [k, row] of rows.entries())
      if (lines[k].classList.toggle("te-on", row.places.includes(place))) found.push(k);
    if (!found.includes(cursor) && rows[cursor]?.places.length) lines[cursor].classList.remove("te-cursor");
    return found;
  };
  el.onclick = (event) => {
    const line = event.target instanceof Element && event.target.closest(".te-line");
    if (line && getSelection()?.isCollapsed) pick(Number(line.getAttribute("data-row")));
  };
  el.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !rows.length) return;
    event.preventDefault();
    pick(Math.max(0, Math.min(rows.length - 1, cursor < 0 ? Math.ceil(el.scrollTop / ROW) : cursor + step)));
    if (!inSight(cursor)) el.scrollTop = topOf(cursor) - (step > 0 ? el.clientHeight - ROW : 0);
  };
  return Object.assign(el, { show, mark, inSight, lines });
}
