// What is always on screen: the resource strip, the source with its marks, and the findings.

import { fill, h } from "../../static/dom.js";
import { count } from "../../static/numbers.js";
import { code, heatCell } from "./parts/code.js";
import { duration, lineNumber, lineOf, percent, pressable } from "./parts/parts.js";

const MARKS = { error: "✖", warning: "▲", note: "●" };
const LEAD = 7; // lines that are shown before the hottest
const ORIGINS = {
  predicted: "worked out by tileexplore's model, with no GPU",
  ptxas: "reported by NVIDIA's assembler",
  LLVM: "reported by LLVM's back end for this chip",
  tileiras: "read from the cubin that NVIDIA's Tile IR assembler made",
  compiler: "exact: chosen by the compiler or the launch",
};

// `pending` is whether ptxas has yet to answer.
export function strip(figures, pinned, pending, openTab) {
  return figures.map(({ name, text, value, origin, bad, tab }) => {
    const old = pinned?.find((other) => other.name === name);
    const differs = old && old.value !== null && value !== null && old.text !== text;
    const el = h(
      "div.te-figure",
      { role: "button", title: ORIGINS[origin], "data-figure": name },
      h(
        "div",
        h(bad ? "b.te-bad" : "b", value === null && pending ? "…" : text),
        differs && h("small", { title: "in the pinned configuration" }, `was ${old.text}`),
      ),
      h("div", name, " ", h("em", origin)),
    );
    return pressable(el, () => openTab(tab));
  });
}

// `el.flag(findings)` sets the marks in the margin, and `el.heat(shares, hottest)` each line's share of the time.
export function sourceView(sources, onPick) {
  const rows = sources.flatMap(({ name, file, places, lines }, k) => [
    ...(k ? [{ text: `${name}, from ${file}`, places: [], kind: "gap" }] : []),
    ...lines.map((text, n) => ({ text, places: [places[n]] })),
  ]);
  const el = code("source", rows, sources[0].language, onPick, true);
  let hottest; // the row that it opens at
  const showHottest = () => {
    if (!(hottest >= 0)) return;
    el.show(hottest, Math.max(hottest - LEAD, 0));
    el.show(hottest); // in case the lines before it have wrapped
  };
  // A long signature would push the body out of sight.
  const observer = new ResizeObserver(() => {
    if (el.clientHeight) {
      observer.disconnect();
      el.show(sources[0].lines.length - 1, sources[0].body);
      showHottest();
    }
  });
  observer.observe(el);
  let findings = [];
  let shares = {};
  const drawMargin = () =>
    rows.forEach(({ places: [place] }, k) => {
      const here = findings.filter((finding) => finding.places.includes(place));
      const title = here.map((finding) => finding.message).join("\n");
      fill(
        el.lines[k].children[0],
        heatCell(shares[place]),
        here.length > 0 && h(`b.te-mark.te-is-${here[0].severity}`, { title }, MARKS[here[0].severity]),
        lineNumber(place),
      );
    });
  const flag = (found) => {
    findings = found;
    drawMargin();
  };
  const heat = (found, place) => {
    shares = found;
    drawMargin();
    if (hottest !== undefined) return;
    hottest = place ? rows.findIndex(({ places }) => places[0] === place) : -1;
    if (el.clientHeight) showHottest();
  };
  return Object.assign(el, { flag, heat });
}

// `fixes` is an element for what can be done about it. `el.price(finding, verdict)` says what that saves.
export function findingCard(finding, onPick, onHelp, fixes) {
  const { severity, code: kind, places, tile, message } = finding;
  const line = lineOf(places[0]) ?? finding.line;
  const saving = h("div.te-saving", { title: "The predicted time that mending it would save" });
  const price = ({ cost, isTried }, verdict) => {
    const time = verdict?.point && duration(cost * verdict.point.seconds);
    saving.hidden = !(cost >= 0.005);
    if (!time) fill(saving, `costs ≈${percent(cost)}`);
    else if (verdict.isFloor) fill(saving, `costs ${time} of the floor`);
    else fill(saving, `saves ${isTried ? "≈" : "up to "}${time} (${percent(cost)})`);
  };
  const heading = h(
    "div",
    h("button.te-link", { type: "button", onclick: onHelp, title: `The manual's page on ${kind}` }, "manual"),
    h(`b.te-is-${severity}`, { title: severity }, MARKS[severity], " ", kind),
    h("span.te-note", [line && `line ${line}`, tile].filter(Boolean).join(" · ")),
    saving,
  );
  const el = pressable(
    h(
      "div.te-finding",
      { role: "listitem", "data-code": kind },
      heading,
      h("div.te-message", message),
      fixes,
    ),
    onPick,
  );
  return Object.assign(el, { price });
}

// Such as "▲ 2 warnings", for the heading: the list itself may show only the first few.
export const tally = (findings) =>
  Object.entries(MARKS).map(([severity, mark]) => {
    const found = findings.filter((finding) => finding.severity === severity).length;
    return found > 0 && h(`b.te-is-${severity}`, `${mark} ${count(found, severity)}`);
  });
