// The Compare tab: the pinned configuration beside the one on show.

import { choice } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { code, rowsOf } from "../parts/code.js";
import { diff } from "../parts/diff.js";
import { empty, table, whenReady } from "../parts/parts.js";
import { diffLegend, listingOf, waitingFor } from "./ir.js";

function differences(pinned, now) {
  const names = Object.keys(now.settings).filter((name) => now.settings[name] !== pinned.settings[name]);
  const rows = names.map((name) => [name, pinned.settings[name], now.settings[name]]);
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

/** @type {Tab} */
export function compareTab(root, app, memory) {
  const { pinned, report } = app;
  if (!pinned || pinned.key === report.key) {
    fill(root, empty("This is the pinned configuration. Move a control to compare another with it."));
    return () => {};
  }
  const [figures, box] = [h("div.te-compare"), h("div")];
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
    fill(figures, differences(...sides));
    both(merged).then((late) => fill(figures, differences(...late.sides)));
  });
  function open(stage) {
    memory.stage = stage;
    whenReady(
      box,
      both((side) => listingOf(side, stage)),
      ({ sides }) => {
        const change = diff(rowsOf(sides[0]), rowsOf(sides[1]), true);
        listing = code("difference from the pinned configuration", change.rows, stage.toLowerCase(), (row) =>
          app.select({ place: row.places[0] }),
        );
        listing.mark(app.selection.place);
        return h("div.te-stack", h("div.te-listing.te-lower", listing), diffLegend(change));
      },
      waitingFor(stage),
    );
  }
  open(memory.stage ?? app.summary.mainStage);
  fill(
    root,
    h(
      "div.te-stack",
      figures,
      caption("From pinned to now"),
      choice("stage", app.summary.stages, memory.stage, open),
      box,
    ),
  );
  return () => listing?.mark(app.selection.place);
}
