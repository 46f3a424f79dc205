// Two pictures of one warp's shared-memory instruction: its lanes on the banks, and in the buffer.

import { h } from "../../../static/dom.js";
import { grid } from "../../../static/grid.js";
import { range } from "../../../static/numbers.js";
import { pressable } from "./parts.js";

// A box is a word, or run of words, with the lanes that want it. Boxes in one column take turns.
export function bankPicture({ phases, lanes }, banks, width, onHover, onPick) {
  const words = new Map();
  for (const lane of lanes) {
    const word = `${lane.phase} ${lane.wavefront} ${Math.floor(lane.address / banks.word)}`;
    words.set(word, [...(words.get(word) ?? []), lane]);
  }
  const boxes = [...words.values()].map((sharing) => {
    const [{ lane, wavefront, bank }] = sharing;
    const el = h(
      wavefront ? "div.te-word.te-waits" : "div.te-word",
      {
        role: "button",
        "aria-label": `lane ${sharing.map((each) => each.lane).join(", ")}`,
        style: `grid-area: ${wavefront + 1} / ${bank + 1} / auto / span ${width}`,
        onpointerenter: () => onHover(sharing[0]),
        onpointerleave: () => onHover(null),
        onfocus: () => onHover(sharing[0]),
        onblur: () => onHover(null),
      },
      width > 2 && h("span", "lane "),
      `${lane}${sharing.length > 1 ? "+" : ""}`,
    );
    return { sharing, el: pressable(el, () => onPick(sharing[0])) };
  });
  const ruler = range(banks.count).map((bank) => h("span", { "data-odd": bank % 2 > 0 }, `${bank}`));
  const tall = phases.reduce((a, b) => a + b, 0) > 12;
  const el = h(
    tall ? "div.te-banks.te-tall" : "div.te-banks",
    { role: "group", "aria-label": "lanes on banks", style: `--te-banks: ${banks.count}` },
    h("div.te-note", "bank"),
    h("div.te-bank-row.te-ruler", ruler),
    phases.map(
      (cost, phase) =>
        cost > 0 && [
          h("div", h("div", `phase ${phase}`), cost > 1 && h("div.te-bad", `${cost}-way`)),
          h(
            "div.te-bank-row.te-phase",
            boxes.filter((box) => box.sharing[0].phase === phase).map((box) => box.el),
          ),
        ],
    ),
  );
  const mark = (lane, bank) => {
    for (const { sharing, el: box } of boxes)
      box.setAttribute("aria-pressed", `${sharing.some((each) => each.lane === lane?.lane)}`);
    for (const [k, label] of ruler.entries()) label.classList.toggle("te-on", k === bank);
  };
  return Object.assign(el, { mark });
}

// The buffer's last two dimensions around the elements that the lanes point at.
export function elementPicture(data, lanes, focus, onHover, onPick) {
  const rank = data.shape.length;
  const at = (index) => [rank > 1 ? index[rank - 2] : 0, index[rank - 1]];
  const reach = data.along === rank - 2 ? [data.vector, 1] : [1, data.vector];
  const bounds = [0, 1].map((k) => {
    const [starts, extent] = [lanes.map((lane) => at(lane.element)[k]), at(data.shape)[k] || 1];
    const length = Math.min(
      extent,
      Math.max(Math.max(...starts) + reach[k] - Math.min(...starts), [16, 32][k]),
      256,
    );
    return { low: Math.min(Math.min(...starts), extent - length), length };
  });
  const box = (lane) => [...at(lane.element).map((x, k) => x - bounds[k].low), ...reach];
  const owners = new Map();
  for (const lane of [...lanes].reverse()) {
    const [r, c] = box(lane);
    for (const k of range(data.vector)) owners.set(`${reach[0] > 1 ? [r + k, c] : [r, c + k]}`, lane);
  }
  return grid({
    name: "elements of the buffer",
    rows: bounds[0].length,
    cols: bounds[1].length,
    chars: 0,
    maxHeight: 170,
    cellSize: [14, 11],
    rowLabel: (r) => `${r + bounds[0].low}`,
    colLabel: (c) => `${c + bounds[1].low}`,
    cell(r, c, theme) {
      const lane = owners.get(`${r},${c}`);
      return lane
        ? { fill: theme.category(lane.wavefront ? 1 : 0, 8), group: lane.lane }
        : { fill: theme.plain };
    },
    overlay: (pen) => focus() && pen.boxes([box(focus())]),
    onHover: (cell) => onHover(owners.get(`${cell}`) ?? null),
    onPick: (cell) => owners.has(`${cell}`) && onPick(owners.get(`${cell}`)),
  });
}
