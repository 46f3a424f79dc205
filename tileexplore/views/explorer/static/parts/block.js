// One block's timelines, measured or predicted or both, with their window's buttons, readout and legend.

import { choice, legend, readout, toolbar } from "../../../static/controls.js";
import { h } from "../../../static/dom.js";
import { count } from "../../../static/numbers.js";
import { button, lineOf, percent, size, whole } from "./parts.js";
import { isCausedEarlier, isWait, lookOf, timeline } from "./timeline.js";

const KINDS = {
  load: "load, filling a stage",
  full: "full",
  "in use": "in use",
  free: "free",
  store: "TMA store",
  issue: "issuing",
  work: "other work",
  mma: "MMA",
};
const HINT = "Point at a bar, or use the arrow keys. A click or Enter selects its line; + and − zoom.";
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function describe(bar, waits, hasTiles, isOneOfMany) {
  const { kind, label, track, cause, iteration, places } = bar;
  const name = (each) => each.track.name.join(" ").trim();
  const doing = { mma: "MMA", issue: "issues", work: "works on" }[kind];
  return [
    isOneOfMany && track.title.split(" ")[0],
    h("b", name(bar)),
    isWait(bar) ? `waits for ${waits[kind]}` : track.kind === "slot" ? kind : `${doing ?? kind} ${label}`,
    hasTiles && ["tile", bar.tile],
    iteration !== null && ["iteration", iteration],
    ["cycles", whole(bar.end - bar.start)],
    places.length > 0 && ["line", lineOf(places[0])],
    isCausedEarlier(bar)
      ? ["load issued", `${whole(bar.end - cause.end)} cycles before its end`]
      : cause && ["ended by", name(cause)],
  ];
}

const ringText = ({ tiles, stages, bytes, copy }) =>
  `${tiles.join(", ")}: ${count(stages, "stage")} of ${size(bytes)} by ${copy === "tma" ? "TMA" : copy}`;
export const ringsText = ({ rings }) => rings.map(ringText).join(" · ");

function busyText({ busy, idle, origin, title, isInferred }, _, all) {
  const reason = ({ share, text, places }) =>
    `${percent(share)} while ${text}${places.length ? ` (line ${lineOf(places[0])})` : ""}`;
  const isTitled = all.length > 1 || isInferred;
  return (
    busy > 0 &&
    h(
      "div",
      isTitled ? `${capital(title)}: the` : "The",
      " tensor cores are busy ",
      h("b", percent(busy)),
      isInferred ? " of the time (inferred)." : isTitled ? " of the time." : ` of the time (${origin}).`,
      idle.length > 0 && ` They are idle ${idle.slice(0, 2).map(reason).join(", and ")}.`,
    )
  );
}

// Those of the first timeline. A prediction cuts long loops short, so the one that opens is the earlier.
function windowsOf(timelines) {
  const opening = timelines.flatMap(({ windows }) => windows.filter(({ opens }) => opens));
  const [earliest] = opening.toSorted((a, b) => a.span[0] - b.span[0]);
  const all = { name: "All", span: [0, Math.max(...timelines.map(({ cycles }) => cycles))] };
  return timelines[0].windows.map((each) => (each.opens ? earliest : each.name === "All" ? all : each));
}

/**
 * `el.mark(place)` lights a line's bars. `memory.window` outlives the view.
 * @param {Data} part
 * @param {Data} memory
 * @param {(place: string) => void} onPick
 * @param {{ advice?: unknown, tools?: unknown }} [extras] for under the sentences, and beside the buttons
 */
export function blockView({ timelines, waits }, memory, onPick, { advice, tools } = {}) {
  const windows = windowsOf(timelines);
  const line = readout(HINT);
  const hasTiles = timelines.some(({ bars }) => bars.some((bar) => bar[4] > 0));
  const picture = timeline(timelines, {
    onPoint: (bar) => line.set(...(bar ? describe(bar, waits, hasTiles, timelines.length > 1) : [])),
    onPick: (bar) => onPick(bar.places[0]),
    onWindow: (now) => jumps.set(windows.find(({ span }) => `${span}` === `${now}`)?.name),
  });
  // "End" and "Next tile" have the same position.
  const names = windows.map(({ name }) => name);
  const jumps = choice("", names, null, (name) => {
    memory.window = names.indexOf(name);
    picture.show(windows[memory.window].span);
  });
  jumps.setAttribute("aria-label", "window");
  picture.show((windows[memory.window] ?? windows.find(({ opens }) => opens) ?? windows[0]).span);
  const seen = new Set(timelines.flatMap(({ looks }) => looks.map(({ kind }) => kind)));
  if (seen.has("in use")) seen.add("free");
  const keys = (texts) =>
    Object.entries(texts)
      .filter(([kind]) => seen.has(kind))
      .map(([kind, text]) => h("span.te-key", h(`i.${lookOf(kind)}`), text));
  const el = h(
    "div.te-stack.te-block",
    h("div", timelines.map(busyText), advice),
    toolbar(
      jumps,
      button("−", () => picture.zoom(2), { "aria-label": "Zoom out" }),
      button("+", () => picture.zoom(0.5), { "aria-label": "Zoom in" }),
      tools,
    ),
    picture,
    line,
    h(
      "div",
      legend(keys(KINDS)),
      keys(waits).length > 0 && legend(h("span.te-key", "Waiting for"), keys(waits)),
    ),
    h(
      "div.te-note",
      h("div", "A bar's number is its loop iteration. An arrow comes from what ends a wait."),
      timelines.map(({ notes }) => h("div", notes.join(" "))),
    ),
  );
  return Object.assign(el, { mark: picture.mark });
}
