// Predicted time against the number of ranks, as a plot and a table.

import { legend } from "../../static/controls.js";
import { caption, fill, h, svg } from "../../static/dom.js";
import { bytes, percent, ticks, time } from "./words.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [380, 220, 56, 12, 32];
const SERIES = [
  ["serial", "no overlap", "orange", "6 3"],
  ["time", "predicted", "blue", "none"],
  ["alone", "computing alone", "muted", "2 3"],
];

function plot(rows, node) {
  const [low, high] = [rows[0], rows.at(-1)].map((row) => Math.log2(row.ranks));
  const x = (ranks) => LEFT + 12 + ((Math.log2(ranks) - low) / (high - low || 1)) * (WIDTH - LEFT - 28);
  const top = 1.05 * Math.max(1, ...rows.map((row) => row.serial));
  const y = (micro) => HEIGHT - BOTTOM - (micro / top) * (HEIGHT - TOP - BOTTOM);
  const text = (left, down, words, anchor) => svg("text", { x: left, y: down, "text-anchor": anchor }, words);
  const spansNodes = rows[0].ranks <= node && node < rows.at(-1).ranks;
  return svg(
    "svg.te-mesh-plot",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": "predicted time by ranks, as in the table",
    },
    spansNodes && [
      svg("rect.te-mesh-lane", { x: x(node), y: TOP, width: WIDTH - x(node), height: y(0) - TOP }),
      text(x(node) + 5, y(0) - 4, "several nodes", "start"),
    ],
    ticks(top, 5).map((at) => [
      svg("path.te-mesh-rule", { d: `M${LEFT},${y(at)}H${WIDTH}` }),
      text(LEFT - 5, y(at) + 3, at ? time(at) : "0", "end"),
    ]),
    rows.map((row) => text(x(row.ranks), y(0) + 14, `${row.ranks}`, "middle")),
    text((LEFT + WIDTH) / 2, HEIGHT - 3, "ranks", "middle"),
    SERIES.map(([field, , color, dashes]) => [
      stroke(`M${rows.map((row) => `${x(row.ranks)},${y(row[field])}`).join("L")}`, color, dashes),
      rows.map((row) =>
        svg("circle", { cx: x(row.ranks), cy: y(row[field]), r: 2.5, fill: `var(--te-${color})` }),
      ),
    ]),
  );
}

const stroke = (d, color, dashes) =>
  svg("path", {
    d,
    fill: "none",
    stroke: `var(--te-${color})`,
    "stroke-width": 2,
    "stroke-dasharray": dashes,
  });

function cells(row) {
  if (row.problem) return h("td.te-mesh-problem", { colspan: 5 }, row.problem);
  const share = h("span.te-mesh-share", h("i", { style: `width: ${100 * (row.hidden ?? 0)}%` }));
  const times = [row.time, row.serial, row.alone].map((micro) =>
    h("td", (row.guessed ? "≈ " : "") + time(micro)),
  );
  return [times, h("td", percent(row.hidden), share), h("td", bytes(row.sent))];
}

export function drawScaling(root, { scaling, node }) {
  if (!scaling.length) {
    const hint =
      "For 2 to 64 ranks, give te.show scaling=, a function from a mesh to the kernel's arguments.";
    return fill(root, caption("Predicted scaling", hint));
  }
  const good = scaling.filter((row) => !row.problem);
  const heads = ["mesh", "predicted", "no overlap", "computing", "hidden", "a rank sends"];
  const table = h(
    "table.te-mesh-table",
    { "aria-label": "predicted scaling" },
    h(
      "tr",
      heads.map((head) => h("th", { scope: "col" }, head)),
    ),
    scaling.map((row) => h("tr", h("th", { scope: "row" }, row.mesh), cells(row))),
  );
  const keys = SERIES.map(([, name, color, dashes]) =>
    h("span.te-key", svg("svg", { width: 24, height: 8 }, stroke("M0,4H24", color, dashes)), name),
  );
  const picture = good.length > 0 && h("div", plot(good, node), legend(keys));
  fill(root, caption("Predicted scaling"), h("div.te-row", picture, h("div.te-mesh-figures", table)));
}
