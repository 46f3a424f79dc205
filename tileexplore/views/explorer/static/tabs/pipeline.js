// The Pipeline tab: a predicted timeline of one block, what keeps its tensor cores idle, and what would help.

import { choice, legend, readout, toolbar } from "../../../static/controls.js";
import { caption, h } from "../../../static/dom.js";
import { count } from "../../../static/numbers.js";
import { button, empty, lineOf, size, whenReady, whole } from "../parts/parts.js";
import { isWait, lookOf, timeline } from "../parts/timeline.js";

const KINDS = {
  load: "load, filling a stage",
  full: "full",
  "in use": "in use",
  free: "free",
  store: "TMA store",
  issue: "issuing",
  work: "other work",
  mma: "MMA",
  operands: "MMA stalled on operands",
};
const HINT = "Point at a bar, or use the arrow keys. A click or Enter selects its line; + and − zoom.";
const percent = (share) => `${Math.round(100 * share)}%`;

function describe(bar, waits, tiles) {
  const { kind, label, track, cause, iteration, places } = bar;
  const name = (each) => each.track.name.join(" ").trim();
  const doing = { mma: "MMA", issue: "issues", work: "works on", operands: "reads operands of" }[kind];
  return [
    h("b", name(bar)),
    isWait(bar) ? `waits for ${waits[kind]}` : track.kind === "slot" ? kind : `${doing ?? kind} ${label}`,
    tiles > 1 && ["tile", bar.tile],
    iteration !== null && ["iteration", iteration],
    ["cycles", whole(bar.end - bar.start)],
    places.length > 0 && ["line", lineOf(places[0])],
    cause && ["ended by", name(cause)],
  ];
}

/** @param {App} app */
function verdict(app, { busy, idle, advice, origin }) {
  const reason = ({ share, text, places }) =>
    `${percent(share)} while ${text}${places.length ? ` (line ${lineOf(places[0])})` : ""}`;
  const change = advice && Object.entries(advice.labels).map((pair) => pair.join("="));
  return [
    busy > 0 &&
      h(
        "div",
        "The tensor cores are busy ",
        h("b", percent(busy)),
        ` of the time (${origin}).`,
        idle.length > 0 && ` They are idle ${idle.slice(0, 2).map(reason).join(", and ")}.`,
      ),
    advice &&
      h(
        "div.te-advice",
        app.canSet(advice.labels) && button("Apply", () => app.set(advice.changes, advice.labels)),
        h(
          "span",
          "With ",
          h("b.te-name", change),
          ` they would be busy ${percent(advice.busy)}`,
          advice.blocks ? `, but an SM would hold only ${count(advice.blocks, "block")}.` : ".",
        ),
      ),
  ];
}

/** @param {App} app */
function switches(app, states) {
  const box = ([name, on]) =>
    app.canSwitch(name, !on) &&
    h(
      "label.te-control",
      h("input", { type: "checkbox", checked: on && "", onchange: () => app.switch(name, !on) }),
      name,
    );
  return h("div.te-switches", Object.entries(states).map(box));
}

/** @param {App} app */
function timelineView(app, memory, data, waits, title) {
  const { windows, rings, looks } = data;
  const line = readout(HINT);
  const tiles = new Set(data.bars.map((bar) => bar[4])).size;
  const picture = timeline(data, {
    onPoint: (bar) => line.set(...(bar ? describe(bar, waits, tiles) : [])),
    onPick: (bar) => app.select({ place: bar.places[0] }),
    onWindow: (now) => jumps.set(windows.find(({ span }) => `${span}` === `${now}`)?.name),
  });
  // The stretch on show outlives a move. "End" and "Next tile" have the same position.
  const names = windows.map(({ name }) => name);
  const jumps = choice("", names, null, (name) => {
    memory.window = names.indexOf(name);
    picture.show(windows[memory.window].span);
  });
  jumps.setAttribute("aria-label", "window");
  picture.show((windows[memory.window] ?? windows.find(({ opens }) => opens) ?? windows[0]).span);
  const seen = new Set([...looks.map(({ kind }) => kind), rings.length && "free"]);
  const keys = (texts) =>
    Object.entries(texts).map(
      ([kind, text]) => seen.has(kind) && h("span.te-key", h(`i.${lookOf(kind)}`), text),
    );
  const ringText = ({ tiles: held, stages, bytes, copy }) =>
    `${held.join(", ")}: ${count(stages, "stage")} of ${size(bytes)} by ${copy === "tma" ? "TMA" : copy}`;
  const el = h(
    "div.te-stack.te-pipeline",
    h("div", caption(title, rings.map(ringText).join(" · ")), verdict(app, data)),
    toolbar(
      jumps,
      button("−", () => picture.zoom(2), { "aria-label": "Zoom out" }),
      button("+", () => picture.zoom(0.5), { "aria-label": "Zoom in" }),
      switches(app, data.switches),
    ),
    picture,
    line,
    h("div", legend(keys(KINDS)), legend(h("span.te-key", "Waiting for"), keys(waits))),
    h(
      "div.te-note",
      "A bar's number is its loop iteration. An arrow comes from what ends a wait. ",
      data.notes.join(" "),
    ),
  );
  const follow = () => picture.mark(app.selection.place);
  follow();
  return Object.assign(el, { follow });
}

/** @type {Tab} */
export function pipelineTab(root, app, memory) {
  let views = [];
  whenReady(root, app.report.get("pipeline"), ({ timelines, waits }) => {
    const title = ({ name }) => (timelines.length > 1 ? `One block of ${name}` : "One block");
    views = timelines.map((data) => timelineView(app, memory, data, waits, title(data)));
    return views.length
      ? h("div.te-sections", views)
      : empty("Nothing is pipelined: this tab follows dots, and the loads that feed them.");
  });
  return () => {
    for (const view of views) view.follow();
  };
}
