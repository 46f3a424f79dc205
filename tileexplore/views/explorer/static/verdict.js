// What the explorer opens on: how near the limit the kernel is, what bounds it, and where the rest goes.

import { choice } from "../../static/controls.js";
import { fill, h } from "../../static/dom.js";
import { lineNumber, percent, pressable } from "./parts/parts.js";
import { pointKey, roofline } from "./parts/roofline.js";

const SHARED_SPANS =
  "Of the compute warps in the recorded blocks. The model divides a span that has several lines";

function pointLine(point) {
  const [before, ...after] = point.text.split(point.time);
  return h(
    "div.te-point-line",
    pointKey(point),
    point.isPinned && "Pinned: ",
    before,
    h("b", point.time),
    after.join(point.time),
  );
}

const share = (text, value, after) =>
  h(
    "div.te-share",
    { style: `--te-share: ${percent(Math.min(value, 1))}`, title: text },
    h("b", percent(value)),
    h("span", text),
    after,
  );

function body(verdict, points, pick) {
  const { isFloor, bound, units, rest, advice, notes } = verdict;
  const linked = (el, places) => (places.length ? pressable(el, () => pick(places[0])) : el);
  const cause = ({ text, share: value, places }) =>
    linked(share(text, value, places.length > 0 && h("i", `line ${lineNumber(places[0])}`)), places);
  const busy = units.map(([name, value]) => share(name, value));
  const column = (label, heading, rows) =>
    rows.length > 0 && h("div", { role: "group", "aria-label": label }, h("div.te-note", heading), rows);
  return [
    h("div.te-verdict-times", points.map(pointLine)),
    h(
      "div.te-verdict-causes",
      h("div.te-verdict-bound", bound),
      column("units", isFloor ? "Busy, of that floor" : "Busy, of the time", busy),
      column("the rest", "While the busiest unit is idle", rest.map(cause)),
    ),
    roofline(points, 128),
    h(
      "div.te-verdict-notes",
      advice.map(({ text, places }) => linked(h("div.te-verdict-advice", text), places)),
      notes.length > 0 && h("div.te-note", notes.join(" ")),
    ),
  ];
}

/**
 * `el.wait()` fades what is on show, and `el.show()` replaces it once the report's parts have come.
 * That takes better advice, once the fixes have been tried.
 * `el.heatNote` belongs under the source. `onKnown` gets the verdict and the heat.
 * @param {App} app
 * @param {(verdict: Data, shares: Record<string, number>, hottest?: string) => void} onKnown
 */
export function verdictView(app, onKnown) {
  const el = h("section.te-verdict", { "aria-label": "verdict" });
  const heatNote = h("div.te-heat-note.te-note");
  const pick = (place) => app.select({ place });
  let [ticket, prefersTrace] = [{}, true];
  let finalAdvice;

  function showHeat(verdict, trace) {
    const isTraced = trace.heat && prefersTrace;
    const { shares, hottest } = (isTraced ? trace.heat : verdict.heat) ?? { shares: {} };
    const names = [trace.origin, "predicted"];
    const choose = (name) => {
      prefersTrace = name !== "predicted";
      showHeat(verdict, trace);
    };
    const origin = trace.heat ? choice("", names, names[isTraced ? 0 : 1], choose) : "(predicted)";
    const hasFocus = heatNote.contains(document.activeElement);
    fill(
      heatNote,
      hottest && [
        h(
          "span",
          { title: isTraced && SHARED_SPANS },
          `Heat: share of ${isTraced ? "the time" : verdict.heatOf}`,
        ),
        origin,
        h(
          "button.te-link",
          { type: "button", onclick: () => pick(hottest) },
          `hottest: line ${lineNumber(hottest)}`,
        ),
      ],
    );
    if (hasFocus) /** @type {HTMLElement} */ (heatNote.querySelector("[aria-pressed=true]"))?.focus();
    onKnown(verdict, shares, hottest);
  }

  function wait() {
    [ticket, finalAdvice] = [{}, null];
    el.setAttribute("aria-busy", "true");
  }

  async function show(advice = finalAdvice) {
    finalAdvice = advice;
    const [mine, { report, pinned, summary }] = [{}, app];
    ticket = mine;
    const offered = (name) => (summary.parts.includes(name) ? report.get(name) : {});
    /** @type {Data[]} */
    const [verdict, { points = [] }, trace, before] = await Promise.all([
      report.get("verdict"),
      offered("benchmark"),
      offered("trace"),
      pinned && pinned.key !== report.key ? pinned.get("verdict") : {},
    ]);
    if (ticket !== mine) return;
    el.removeAttribute("aria-busy");
    const others = [points[1], before.point && { ...before.point, isPinned: true }].filter(Boolean);
    const failure = verdict.error && !verdict.absent && h("div.te-note", `No verdict: ${verdict.error}`);
    fill(
      el,
      verdict.point
        ? body({ ...verdict, advice: advice ?? verdict.advice }, [verdict.point, ...others], pick)
        : failure,
    );
    showHeat(verdict, trace);
  }

  return Object.assign(el, { wait, show, heatNote });
}
