// The Compare tab: the pinned configuration beside the one on show.

import { choice } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { code, rowsOf } from "../parts/code.js";
import { diff } from "../parts/diff.js";
import { empty, table, whenReady } from "../parts/parts.js";
import { diffLegend, listingOf, waitingFor } from "./ir.js";

function differences(pinned, now) {
  const names = Object.keys(now.settings).filter((name) => now.settings[name] !== pinned.settings[name]);
  const rows = names.map((name) => [name, pinned.settings[name] ?? "–", now.settings[name]]);
  for (const [name, length] of Object.entries(now.assumed))
    if (pinned.assumed[name] !== length)
      rows.push([`extent ${name}`, `${pinned.assumed[name] ?? "–"}`, `${length}`]);
  const figure = (side, name) => side.figures.find((other) => other.name === name);
  const text = (found) => (found ? [found.text, " ", h("span.te-note", found.origin)] : "–");
  for (const { name } of now.figures.length ? now.figures : pinned.figures)
    rows.push([name, text(figure(pinned, name)), text(figure(now, name))]);
  const codes = (side) =>
    [...new Set(side.findings.filter((found) => found.severity !== "note").map((found) => found.code))].join(
      ", ",
    ) || "none";
  rows.push(["errors and warnings", codes(pinned), codes(now)]);
  return table(
    "comparison",
    [
      ["", (row) => row[0]],
      ["pinned", (row) => row[1]],
      ["now", (row) => row[2]],
    ],
    rows,
  );
}

const SOURCE = "Source";
const sourceRows = ({ sources }) =>
  sources.flatMap(({ lines, places }) => lines.map((text, k) => ({ text, places: [places[k]] })));
const textOf = (summary) => `${sourceRows(summary).map((row) => row.text)}`;

/** @type {Tab} */
export function compareTab(root, app, memory) {
  const { pinned, report } = app;
  if (!pinned || pinned.key === report.key) {
    fill(root, empty("This is the pinned configuration. Move a control to compare another with it."));
    return () => {};
  }
  const [figures, stages, box] = [h("div.te-compare"), h("div"), h("div")];
  /** @type {Listing | null} */
  let listing = null;
  const both = (get) =>
    Promise.all([pinned, report].map(get)).then((sides) => sides.find((side) => side.error) ?? { sides });
  const merged = async (side) => ({
    ...(await side.get("summary")),
    ...(await side.get("machine")),
    error: null,
  });
  both((side) => side.get("summary")).then(({ sides }) => {
    if (!sides) return;
    fill(figures, differences(...sides));
    both(merged).then((late) => fill(figures, differences(...late.sides)));
    const isEdited = textOf(sides[0]) !== textOf(sides[1]);
    const names = [...(isEdited ? [SOURCE] : []), ...app.summary.stages];
    const first = names.includes(memory.stage) ? memory.stage : isEdited ? SOURCE : app.summary.mainStage;
    const pick = (stage) => {
      memory.stage = stage;
      open(stage);
    };
    fill(stages, choice("stage", names, first, pick));
    open(first);
  });
  function open(stage) {
    const isSource = stage === SOURCE;
    whenReady(
      box,
      both((side) => (isSource ? side.get("summary") : listingOf(side, stage))),
      ({ sides }) => {
        const [before, after] = sides.map(isSource ? sourceRows : rowsOf);
        const change = diff(before, after, !isSource);
        const language = isSource ? sides[1].sources[0].language : stage.toLowerCase();
        listing = code("difference from the pinned configuration", change.rows, language, (row) =>
          app.select({ place: row.places[0] }),
        );
        listing.mark(app.selection.place);
        return h("div.te-stack", h("div.te-listing.te-lower", listing), diffLegend(change));
      },
      waitingFor(stage),
    );
  }
  fill(root, h("div.te-stack", figures, caption("From pinned to now"), stages, box));
  return () => listing?.mark(app.selection.place);
}
