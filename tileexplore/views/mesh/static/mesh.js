// A kernel on its mesh. One selection links the parts: a rank, a pair of ranks, or a source line.

import { caption, fill, h, title } from "../../static/dom.js";
import { drawDeadlock } from "./deadlock.js";
import { drawPlacement } from "./placement.js";
import { drawScaling } from "./scaling.js";
import { drawTimeline } from "./timeline.js";
import { drawLines, drawTraffic } from "./traffic.js";
import { bytes, percent, time } from "./words.js";

function strip(figures) {
  const items = [
    [time(figures.time), "predicted time", "Until the last rank ends"],
    [time(figures.serial), "with no overlap", "Computing alone, plus communicating"],
    [time(figures.alone), "computing alone", "If transfers were free and no block waited"],
    [time(figures.communicating), "communicating", "The longest that a rank has data on its way"],
    [
      percent(figures.hidden),
      "of that is hidden",
      "The share of communicating that does not add to the time",
    ],
    [bytes(figures.sent), "sent by a rank", "The most data that leaves one rank"],
  ];
  return h(
    "div.te-mesh-strip",
    items.map(([value, name, meaning]) => h("div", { title: meaning }, h("b", value), name)),
  );
}

function drawArguments(root, { tensors, axes }, state) {
  const body = h("div.te-stack");
  let redraw;
  const buttons = tensors.map((tensor) =>
    h(
      "button",
      { type: "button", onclick: () => choose(tensor) },
      h("b", tensor.name),
      ` ${tensor.type}`,
      h("div", tensor.place),
    ),
  );
  function choose(tensor) {
    for (const [k, button] of buttons.entries())
      button.setAttribute("aria-pressed", `${tensors[k] === tensor}`);
    redraw = drawPlacement(body, tensor, axes, state);
  }
  const list = h("div.te-mesh-arguments", { role: "group", "aria-label": "arguments" }, buttons);
  fill(root, caption("Placement", "shapes are one rank's"), list, body);
  choose(tensors.find(({ maps }) => maps.length) ?? tensors.find(({ parts }) => parts) ?? tensors[0]);
  return () => redraw();
}

export function draw(root, data) {
  const state = { rank: null, pair: null, row: null };
  const [traffic, lines, timeline, placement] = [0, 1, 2, 3].map(() => h("div.te-stack.te-mesh-part"));
  const [deadlock, scaling] = [h("div.te-mesh-deadlock"), h("div")];
  const guesses = [
    "Some control flow or indices depend on data, so these figures rest on guesses.",
    ...data.guesses,
  ];
  fill(
    root,
    h(
      "div.te-stack.te-mesh",
      title(data.title, data.detail),
      data.deadlock.length ? deadlock : strip(data.figures),
      data.guesses.length > 0 &&
        h(
          "div.te-mesh-guesses",
          guesses.map((guess) => h("div", guess)),
        ),
      h("div.te-row", traffic, lines),
      timeline,
      placement,
      scaling,
      h("div.te-note", data.notes.join(" ")),
    ),
  );
  const redraws = [
    drawTraffic(traffic, data, state),
    drawLines(lines, data, state),
    drawTimeline(timeline, data, state),
    drawArguments(placement, data, state),
  ];
  if (data.deadlock.length) drawDeadlock(deadlock, data);
  drawScaling(scaling, data);
  state.set = (changes) => {
    Object.assign(state, "rank" in changes && { pair: null }, changes);
    for (const redraw of redraws) redraw();
  };
  state.set({});
  const clear = (event) => event.key === "Escape" && state.set({ rank: null, row: null });
  root.addEventListener("keydown", clear, true);
}
