// The mesh beside a tensor: who holds each part, and who writes or reads each part of one rank's copy.

import { key, legend, readout, scale } from "../../static/controls.js";
import { caption, fill, h, title } from "../../static/dom.js";
import { grid } from "../../static/grid.js";
import { digits, product, tuple } from "../../static/numbers.js";
import { rankList, spans } from "./words.js";

// A grid of a map's cells. Rows run over every axis but the last.
function mapGrid(name, { shape, counts, steps }, options) {
  const cols = counts.at(-1) ?? 1;
  const rows = product(counts) / cols;
  const starts = (cell) => digits(cell, counts).map((at, axis) => at * steps[axis]);
  const span = (start, axis) =>
    steps[axis] === 1 ? start : `${start}:${Math.min(start + steps[axis], shape[axis])}`;
  const number = (at) => at && at[0] * cols + at[1];
  const el = grid({
    name,
    rows,
    cols,
    chars: options.chars,
    maxHeight: 260,
    cellSize: [Math.max(14, 400 / cols), rows === 1 ? 48 : Math.max(4, 200 / rows)],
    rowLabel: (row) =>
      starts(row * cols)
        .map(rows > 8 ? String : span)
        .slice(0, -1)
        .join(","),
    colLabel: (col) =>
      `${
        starts(col)
          .map(cols > 4 ? String : span)
          .at(-1) ?? ""
      }`,
    cell: (row, col, theme) => options.cell(row * cols + col, theme),
    overlay: (pen) => options.marked?.() != null && pen.boxes([digits(options.marked(), [rows, cols])]),
    onHover: (at) => options.onHover(number(at)),
    onPick: (at) => options.onPick?.(number(at)),
  });
  const slice = (cell) => `[${starts(cell).map(span).join(", ")}]`;
  return Object.assign(el, { slice });
}

const label = (ranks) => (spans(ranks).length > 9 ? `${ranks.length} ranks` : spans(ranks));
const widest = (groups) => Math.max(1, ...groups.map((ranks) => label(ranks).length));

// `state` has the chosen `rank` and `set(changes)`. It returns a function that redraws it.
export function drawPlacement(root, tensor, axes, state) {
  const lengths = axes.map(([, length]) => length);
  const total = product(lengths);
  const { parts, maps, name } = tensor;
  const line = readout("Point at a rank or at a part. Click a rank to choose it.");
  const partOf = (rank) => parts.holders.findIndex((ranks) => ranks.includes(rank));
  const columns = lengths.length > 1 ? lengths.at(-1) : Math.min(total, 8);
  const rankAt = (at) => (at && at[0] * columns + at[1] < total ? at[0] * columns + at[1] : null);
  const shown = () => state.rank ?? 0;
  const isLit = (rank) => !lit || lit.includes(rank);
  /** @type {number[] | null} */
  let lit = null;

  function light(ranks, ...facts) {
    lit = ranks;
    line.set(...facts);
    redraw();
  }

  const mesh = grid({
    name: "mesh",
    rows: Math.ceil(total / columns),
    cols: columns,
    chars: `${total}`.length,
    maxHeight: 260,
    rowTitle:
      lengths.length > 1 &&
      axes
        .slice(0, -1)
        .map(([axis]) => axis)
        .join(),
    colTitle: axes.at(-1)[0],
    rowLabel: (row) => (lengths.length > 1 ? digits(row, lengths.slice(0, -1)).join() : ""),
    cell(row, col, theme) {
      const rank = rankAt([row, col]);
      if (rank == null) return null;
      const color = theme.category(parts && !maps.length ? parts.holders[partOf(rank)][0] : rank, total);
      return { fill: isLit(rank) ? color : theme.fade(color), text: [`${rank}`] };
    },
    overlay: (pen) => state.rank != null && pen.boxes([digits(state.rank, [total, columns])]),
    onHover(at) {
      const rank = rankAt(at);
      if (rank == null) return light(null);
      const holders = parts ? parts.holders[partOf(rank)] : [rank];
      const others = holders.filter((other) => other !== rank);
      light(
        holders,
        ["rank", rank],
        lengths.length > 1 && ["at", tuple(digits(rank, lengths))],
        ["holds", parts ? name + held.slice(partOf(rank)) : `its own ${tensor.type}`],
        others.length && ["as does each of", rankList(others)],
      );
    },
    onPick: (at) => state.set({ rank: rankAt(at) }),
  });

  const held =
    parts &&
    mapGrid("parts", parts, {
      chars: widest(parts.holders),
      cell(part, theme) {
        const color = theme.category(parts.holders[part][0], total);
        const fill = parts.holders[part].some(isLit) ? color : theme.fade(color);
        return { fill, text: [label(parts.holders[part])] };
      },
      marked: () => (state.rank == null ? null : partOf(state.rank)),
      onHover: (part) =>
        part == null
          ? light(null)
          : light(parts.holders[part], name + held.slice(part), [
              "is held by",
              rankList(parts.holders[part]),
            ]),
      onPick: (part) => state.set({ rank: part == null ? null : parts.holders[part][0] }),
    });

  const touched = maps.map((map) => {
    const expand = (runs) => runs.flatMap((n, k) => (k % 2 ? Array(n).fill(map.groups[runs[k - 1]]) : []));
    const copies = new Map();
    const ranksAt = (cell) =>
      (copies.get(shown()) ?? copies.set(shown(), expand(map.runs[shown()])).get(shown()))[cell];
    const el = mapGrid(`${map.verb} by`, map, {
      chars: widest(map.groups),
      cell(cell, theme) {
        const ranks = ranksAt(cell);
        if (!ranks.length) return { fill: theme.plain };
        const color = theme.category(ranks[0], total);
        const fill = ranks.some(isLit) ? color : theme.fade(color);
        return { fill, text: [label(ranks)], group: `${ranks}`, block: label(ranks), corner: ranks[1] };
      },
      onHover(cell) {
        if (cell == null) return light(null);
        const ranks = ranksAt(cell);
        const who = ranks.length ? rankList(ranks) : "no put, get or peer access";
        light(ranks, `${name}${el.slice(cell)} on rank ${shown()}`, [`is ${map.verb} by`, who]);
      },
    });
    return { el, map, heading: h("div") };
  });

  function redraw() {
    for (const el of [mesh, held, ...touched.map(({ el }) => el)]) el?.repaint();
    for (const { map, heading } of touched) {
      const detail = map.coarse && "each cell here covers several tiles";
      fill(
        heading,
        caption(`${name} on rank ${shown()}: who ${map.verb === "read" ? "reads" : "writes"} it`, detail),
      );
    }
  }

  const lone = tensor.place.startsWith("symmetric")
    ? "Every rank has a copy of its own, which the others can reach. The copies make no whole."
    : "Every rank passes its own, and no other rank can reach it.";
  fill(
    root,
    h(
      "div.te-row",
      h("div.te-narrow", caption("Mesh", `${total} ranks`), mesh),
      h(
        "div.te-wide.te-stack",
        held && h("div", caption(`The whole of ${name}`, `${parts.shape.join("×")}, by who holds it`), held),
        touched.map(({ el, heading }) => h("div", heading, el)),
        !held && !maps.length && h("div", caption(name), h("div.te-note", lone)),
      ),
    ),
    line,
    legend(
      parts && !maps.length && parts.holders[0].length > 1
        ? "Ranks of one colour hold the same part."
        : scale("rank", total),
      maps.length > 0 && [key("dot", "several ranks"), key("empty", "no put, get or peer access")],
    ),
  );
  redraw();
  return redraw;
}

export function draw(root, { tensor, axes, detail, rank }) {
  const body = h("div.te-stack");
  const state = {
    rank,
    set: (changes) => {
      Object.assign(state, changes);
      redraw();
    },
  };
  fill(root, h("div.te-stack", title(tensor.name, detail), body));
  const redraw = drawPlacement(body, tensor, axes, state);
}
