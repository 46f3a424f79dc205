// The Pipeline tab: for each turn of a loop, which slot of its ring is being filled and which is being used.

import { h, caption } from "../../static/dom.js";
import { range, count } from "../../static/numbers.js";
import { legend, key } from "../../static/controls.js";
import { empty, whenReady, pressable, lineOf, size } from "./parts.js";

// The word in a cell, its colour, and what it means.
const STATES = {
  filling: ["fill", "var(--te-c2)", "being filled, or full and waiting"],
  "in use": ["use", "var(--te-c3)", "being used"],
  held: ["held", "var(--te-c5)", "still read by the last turn's mma"],
  free: ["", "var(--te-panel)", "free"],
};
const lines = (places) => [...new Set(places.map(lineOf))].join(", ");

function ringView(app, { tiles, copy, stages, bytes, filledBy, fills, uses, turns }) {
  const cells = [];
  const cell = ([state, turn]) => {
    const places = state === "free" ? [] : state === "filling" ? fills : uses;
    const el = h(
      "div.te-slot",
      { style: `background: ${STATES[state][1]}` },
      state !== "free" && `${STATES[state][0]} ${turn}`,
    );
    cells.push({ el, places });
    return places.length ? pressable(el, () => app.select({ place: places[0] })) : el;
  };
  const seen = new Set(turns.flat().map(([state]) => state));
  const steady = turns.length > 2 ? turns.slice(1) : turns; // the first turn finds every slot free
  const ahead = Math.max(0, ...steady.map((turn) => turn.filter(([state]) => state === "filling").length));
  const el = h(
    "div.te-stack",
    h(
      "div",
      caption(`Ring of ${tiles.join(", ")}`, `${count(stages, "slot")} of ${size(bytes)}`),
      h(
        "div",
        `The ${filledBy} fill${filledBy.endsWith("s") ? "" : "s"} it with ${copy === "tma" ? "TMA" : copy} (line ${lines(fills)}), and line ${lines(uses)} uses it. `,
        ahead
          ? `Loads run up to ${count(ahead, "turn")} ahead.`
          : seen.has("held")
            ? "A slot is refilled only when the next turn has begun: with more stages, loads would run ahead."
            : "No load overlaps the work: each turn waits for its own.",
      ),
    ),
    turns.length
      ? h(
          "div.te-turns",
          {
            role: "group",
            "aria-label": "slots by turn",
            style: `grid-template-columns: 48px repeat(${turns.length}, minmax(0, 84px))`,
          },
          h("div.te-note", "turn"),
          turns.map((_, k) => h("div.te-note", `${k}`)),
          range(stages).map((slot) => [
            h("div.te-note", `slot ${slot}`),
            turns.map((turn) => cell(turn[slot])),
          ]),
        )
      : empty("With these arguments the loop takes no turn."),
    legend(Object.entries(STATES).map(([state, [, color, text]]) => seen.has(state) && key(color, text))),
  );
  el.follow = () =>
    cells.forEach((each) => each.el.classList.toggle("te-on", each.places.includes(app.selection.place)));
  el.follow();
  return el;
}

export function pipelineTab(root, app) {
  let views = [];
  whenReady(root, app.report.get("pipeline"), ({ rings }) => {
    views = rings.map((ring) => ringView(app, ring));
    if (!views.length)
      return empty(
        "No load is pipelined. The compiler gives a ring of slots to loads that feed a dot in a loop.",
      );
    return h(
      "div.te-sections",
      views,
      h(
        "div.te-note",
        "The first turns of the first block. A cell's number is the turn that its data is for. This is the order of events, not a timing.",
      ),
    );
  });
  return () => views.forEach((view) => view.follow());
}
