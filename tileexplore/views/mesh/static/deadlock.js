// Who waits for whom, when the model comes to a stop.

import { caption, fill, h, svg } from "../../static/dom.js";
import { range } from "../../static/numbers.js";
import { arrow } from "./timeline.js";
import { rankList } from "./words.js";

const SIDE = 220;
const MOST_LISTED = 8;

function ring(total, entries) {
  const radius = Math.min(15, (0.8 * Math.PI * 90) / total);
  const at = (rank, out = 90) =>
    [Math.sin, (a) => -Math.cos(a)].map((f) => SIDE / 2 + out * f((2 * Math.PI * rank) / total));
  const isCulprit = (rank) => entries.some((entry) => entry.rank === rank && entry.isCulprit);
  const pairs = new Set(entries.flatMap(({ rank, awaited }) => awaited.map((other) => rank * total + other)));
  // The culprits come first, and their arrows go on top.
  const edges = [...pairs].reverse().map((pair) => {
    const [from, to] = [Math.floor(pair / total), pair % total];
    if (from === to) {
      const [cx, cy] = at(from, 90 - radius - 2);
      return svg("circle.te-mesh-shaft", { cx, cy, r: radius * 0.7 });
    }
    const [[x0, y0], [x1, y1]] = [at(from), at(to)];
    const [dx, dy] = [x1 - x0, y1 - y0].map((d) => d / Math.hypot(x1 - x0, y1 - y0));
    const [ox, oy] = [dy * 4, -dx * 4]; // so that opposite arrows lie side by side
    const gap = radius + 1;
    return arrow(
      isCulprit(from) ? "te-mesh-stalled" : "te-mesh-bystander",
      x0 + gap * dx + ox,
      y0 + gap * dy + oy,
      x1 - gap * dx + ox,
      y1 - gap * dy + oy,
      Math.min(8, radius),
    );
  });
  const nodes = range(total).map((rank) => {
    const [cx, cy] = at(rank);
    const isStuck = entries.some((entry) => entry.rank === rank);
    return svg(
      `g.te-mesh-rank${isCulprit(rank) ? ".te-mesh-stuck" : isStuck ? ".te-mesh-held" : ""}`,
      svg("circle", { cx, cy, r: radius }),
      radius >= 7 && svg("text", { x: cx, y: cy + 3.5, "text-anchor": "middle" }, `${rank}`),
    );
  });
  const attributes = { viewBox: `0 0 ${SIDE} ${SIDE}`, role: "img", "aria-label": "who waits for whom" };
  return svg("svg.te-mesh-plot", attributes, edges, nodes);
}

export function drawDeadlock(root, { deadlock, launches }) {
  const culprits = deadlock.filter((entry) => entry.isCulprit);
  const ranksOf = (entries) => rankList([...new Set(entries.map(({ rank }) => rank))].sort((a, b) => a - b));
  const bystanders = deadlock.slice(culprits.length);
  const items = culprits.slice(0, MOST_LISTED).map(({ rank, text, awaited }) => {
    const whom = awaited.length ? `It needs ${rankList(awaited)}.` : "No rank would ever change that.";
    return h("li", h("b", `Rank ${rank}`), ` ${text}. ${whom}`);
  });
  const more = [
    culprits.length > MOST_LISTED && h("li", `So too ${ranksOf(culprits.slice(MOST_LISTED))}.`),
    bystanders.length > 0 &&
      h(
        "li",
        `Held up by that: ${ranksOf(bystanders)}. Rank ${bystanders[0].rank}, for one, ${bystanders[0].text}.`,
      ),
  ];
  fill(
    root,
    ring(launches.length, deadlock),
    h(
      "div",
      caption(
        "Predicted deadlock",
        "it starts with the filled ranks. Arrows point at those that a rank needs",
      ),
      h("ul", items, more),
    ),
  );
}
