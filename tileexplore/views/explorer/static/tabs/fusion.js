// The Fusion tab: for each run of adjacent loops, its dependences, the chosen groups, their costs, and why pairs stay apart.

import { key, legend } from "../../../static/controls.js";
import { caption, h, svg } from "../../../static/dom.js";
import { count } from "../../../static/numbers.js";
import { empty, pressable, size, table, whenReady, whole } from "../parts/parts.js";

const ROW = 34; // pixels, as in fusion.css
// Of several dependences between two loops, the one that is first here gives the arc its colour.
const KINDS = {
  RAW: ["var(--te-blue)", "reads what the other wrote"],
  WAW: ["var(--te-purple)", "writes what the other wrote"],
  WAR: ["var(--te-orange)", "writes what the other read"],
  value: ["var(--te-green)", "needs the other's result"],
  order: ["var(--te-muted)", "keeps its place"],
};
/** @type {[name: string, meaning: string, format: (n: number) => string][]} */
const COSTS = [
  ["write cut", "global memory traffic of what one loop stores and another loads again", size],
  ["shared read", "global loads of inputs, which fused loops can share", size],
  ["live range", "held for a later loop", size],
  ["reorder", "pairs that change places", whole],
];

// One arc for each two nests, from the row of the first to the row of the second.
function arcs({ edges, nests }, order) {
  const pairs = new Map();
  for (const edge of edges)
    pairs.set(`${edge.source} ${edge.target}`, [...(pairs.get(`${edge.source} ${edge.target}`) ?? []), edge]);
  const reach = ({ source, target }) => 14 + 10 * (order.indexOf(target) - order.indexOf(source));
  const width = Math.max(0, ...edges.map(reach));
  const paths = [...pairs.values()].map((all) => {
    const [from, to] = [
      (order.indexOf(all[0].source) + 0.65) * ROW,
      (order.indexOf(all[0].target) + 0.35) * ROW,
    ];
    const [bend, kind] = [
      width - reach(all[0]) * 1.25,
      Object.keys(KINDS).find((known) => all.some((edge) => edge.kind === known)),
    ];
    const words = all.map(
      (edge) => `${edge.kind} ${edge.tensor}: they can share ${count(edge.max_shared, "loop")}`,
    );
    return svg(
      "path.te-arc",
      {
        d: `M${width} ${from}C${bend} ${from} ${bend} ${to} ${width} ${to}M${width - 5} ${to - 4}l5 4l-5 4`,
        stroke: KINDS[kind][0],
        "stroke-dasharray": all.some((edge) => !edge.max_shared) && "4 3",
      },
      svg("title", `${nests[all[0].source].where} to ${nests[all[0].target].where}\n${words.join("\n")}`),
    );
  });
  return svg(
    "svg",
    {
      width: width + 1,
      height: order.length * ROW,
      role: "img",
      "aria-label": count(pairs.size, "dependence"),
    },
    paths,
  );
}

/** @param {App} app */
function windowView(app, window, marked) {
  const { kind, nests, edges, groups, cost, unfused, condition, apart } = window;
  const row = (number) => {
    const { where, text, reads, writes, places } = nests[number];
    const touches = [
      reads.length && `reads ${reads.join(", ")}`,
      writes.length && `writes ${writes.join(", ")}`,
    ]
      .filter(Boolean)
      .join("; ");
    const el = h(
      "div.te-nest",
      { title: `${text}: ${touches}` },
      h("b", where),
      h("span.te-name", text),
      h("span.te-note", touches),
    );
    marked.push({ el, places });
    return pressable(el, () => app.select({ place: places[0] }));
  };
  const box = (group) =>
    h(
      group.length > 1 ? "div.te-group.te-fused" : "div.te-group",
      { role: "group", "aria-label": group.length > 1 ? "fused" : "alone" },
      group.map(row),
    );
  const fused = groups.filter((group) => group.length > 1);
  const costs = COSTS.map(([name, meaning, text], k) => ({
    name,
    meaning,
    before: text(unfused[k]),
    after: text(cost[k]),
  }));
  const pair = ({ first, second }) => `${nests[first].where} and ${nests[second].where}`;
  return h(
    "div.te-stack",
    h(
      "div",
      caption(
        `${kind} loops`,
        fused.length
          ? `${count(fused.length, "fused group")}, in the order that they run`
          : "nothing is fused",
      ),
      (condition &&
        h(
          "div",
          "Fused when ",
          h("code", condition),
          ". Otherwise another version runs, which does not count on it.",
        )) ||
        null,
    ),
    h("div.te-nests", arcs(window, groups.flat()), h("div", groups.map(box))),
    legend(
      Object.entries(KINDS).map(
        ([name, [color, text]]) => edges.some((edge) => edge.kind === name) && key(color, `${name}: ${text}`),
      ),
    ),
    table(
      "costs",
      [
        ["cost", (c) => c.name, "short"],
        ["unfused", (c) => c.before, "number"],
        ["chosen", (c) => c.after, "number"],
        ["", (c) => c.meaning],
      ],
      costs,
    ),
    apart.length > 0 &&
      table(
        "pairs that stay apart",
        [
          ["loops", pair, "short"],
          ["loops shared", ({ shared }) => (shared ? `${shared} outer` : "none"), "short"],
          ["why not more", (p) => p.reason],
        ],
        apart,
        ({ second }) => app.select({ place: nests[second].places[0] }),
      ),
  );
}

/** @type {Tab} */
export function fusionTab(root, app) {
  const marked = [];
  let loads;
  function follow() {
    for (const { el, places } of marked) el.classList.toggle("te-on", places.includes(app.selection.place));
    loads?.mark(null, ({ places }) => places.includes(app.selection.place));
  }
  whenReady(root, app.report.get("fusion"), ({ off, windows, reused }) => {
    if (off) return empty("Fusion is off: fuse=False.");
    if (!windows.length)
      return empty(
        "There is nothing to fuse. The compiler fuses adjacent grid loops, or adjacent range loops, that have a tile in common.",
      );
    const views = windows.map((window) => windowView(app, window, marked));
    if (reused.length)
      loads = table(
        "loads that are gone",
        [
          ["tensor", (r) => r.tensor, "name"],
          ["no longer loaded at", (r) => r.load],
          ["reuses the tile", (r) => r.source],
        ],
        reused,
        ({ places }) => app.select({ place: places[0] }),
      );
    follow();
    return h(
      "div.te-sections",
      views,
      loads,
      h(
        "div.te-note",
        "A dashed arc forbids sharing any loop. Costs are predicted and compared in this order. An extent that is not constant counts as 1, so the bytes are those of one tile.",
      ),
    );
  });
  return follow;
}
