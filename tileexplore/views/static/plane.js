// Lays a box of any number of dimensions out as rows and columns. Two dimensions are drawn, and
// the others get a slider. If it `folds`, a single long row or column is folded into several rows.
// Past `limit`, sliders choose the part drawn.

import { choice, slider } from "./controls.js";
import { clamp, product, range } from "./numbers.js";

// As in sheets.py: the last two, unless they are a sliver beside the longest two, as a buffer's stages are.
function drawnAxes(lengths) {
  const last = [lengths.length - 2, lengths.length - 1];
  const longest = range(lengths.length)
    .sort((a, b) => lengths[a] - lengths[b])
    .slice(-2)
    .sort((a, b) => a - b);
  const area = (axes) => product(axes.map((k) => lengths[k] ?? 1));
  return area(longest) >= Math.max(4 * area(last), 256) ? longest : last;
}

/**
 * @param {object} options
 * @param {number[]} options.lengths
 * @param {number[]} [options.origin]
 * @param {string[]} options.names
 * @param {number} [options.limit]
 * @param {boolean} [options.folds]
 * @param {Data} [options.memory] of the axes and the slice that the reader has chosen
 * @param {(reshaped: boolean) => void} options.onChange
 */
export function plane({
  lengths,
  origin = lengths.map(() => 0),
  names,
  limit = Infinity,
  folds,
  memory = {},
  onChange,
}) {
  const rank = lengths.length;
  const corner = [...origin];
  if (memory.plane?.rank !== rank) memory.plane = { rank, pages: {} };
  const chosen = memory.plane;
  const axes = [...(chosen.axes ?? drawnAxes(lengths))]; // down and across. One that is negative is not there
  let [long, wrap] = [-1, 0]; // the dimension that is folded, and its cells in a row
  function fold() {
    const [only, other] = axes.filter((k) => lengths[k] > 1);
    long = (folds ?? rank === 1) && other === undefined && lengths[only] > 24 ? only : -1;
    wrap = long < 0 ? 0 : lengths[long] > 2048 ? 128 : lengths[long] > 256 ? 32 : 16;
  }
  fold();
  const drawn = (k) => (axes.includes(k) ? Math.min(lengths[k], wrap ? limit * wrap : limit) : 1);

  /** @type {(row: number, col: number) => number[] | null} */
  const indexAt = (r, c) => {
    const index = corner.slice();
    if (wrap) {
      index[long] += wrap * r + c;
      return index[long] < origin[long] + lengths[long] ? index : null;
    }
    const [down, across] = axes;
    if (down >= 0) index[down] += r;
    if (across >= 0) index[across] += c;
    return index;
  };
  /** @param {At | null} at */
  const under = (at) => at && indexAt(at[0], at[1]);
  // The cell of an index, or null if it is not drawn.
  /** @type {(index: number[]) => At | null} */
  const cell = (index) => {
    const local = index.map((i, k) => i - corner[k]);
    if (local.some((i, k) => i < 0 || i >= drawn(k))) return null;
    return wrap ? [Math.floor(local[long] / wrap), local[long] % wrap] : axes.map((k) => local[k] ?? 0);
  };
  // Moves so that an index is drawn. Returns whether that took a move.
  const reveal = (index) => {
    const before = `${corner}`;
    index.forEach((i, k) => {
      const page = Math.floor(clamp(i - origin[k], 0, lengths[k] - 1) / drawn(k));
      if (i < corner[k] || i >= corner[k] + drawn(k)) showPage(k, page);
    });
    return before !== `${corner}`;
  };
  const gridOptions = () => {
    if (wrap)
      return {
        rows: Math.ceil(drawn(long) / wrap),
        cols: wrap,
        rowLabel: (r) => `${corner[long] + r * wrap}`,
        colLabel: (c) => `+${c}`,
        colTitle: names[long],
      };
    const [down, across] = axes;
    return {
      rows: down < 0 ? 1 : drawn(down),
      cols: across < 0 ? 1 : drawn(across),
      rowLabel: (r) => (down < 0 ? "" : `${corner[down] + r}`),
      colLabel: (c) => (across < 0 ? "" : `${corner[across] + c}`),
      rowTitle: names[down],
      colTitle: names[across],
    };
  };
  const isPartial = () => axes.some((k) => k >= 0 && drawn(k) < lengths[k]);
  const extent = () =>
    range(rank)
      .map((k) => `${names[k]} ${span(k, corner[k])}`)
      .join(", ");

  const start = (k, page) => origin[k] + Math.min(page * drawn(k), lengths[k] - drawn(k));
  const span = (k, first) => (drawn(k) > 1 ? `${first}–${first + drawn(k) - 1}` : `${first}`);
  const sliders = new Map();
  function showPage(k, page) {
    corner[k] = start(k, page);
    sliders.get(k)?.set(page);
  }
  for (const [k, page] of Object.entries(chosen.pages)) showPage(+k, page);
  // `onChange(true)` means that the grid's shape has changed, and these must be made again.
  const controls = () => {
    sliders.clear();
    for (const k of range(rank).filter((k) => drawn(k) < lengths[k])) {
      const moved = (page) => {
        chosen.pages[k] = page;
        showPage(k, page);
        onChange(false);
      };
      const page = Math.ceil((corner[k] - origin[k]) / drawn(k));
      sliders.set(
        k,
        slider(names[k], Math.ceil(lengths[k] / drawn(k)), page, moved, (p) => span(k, start(k, p))),
      );
    }
    const pickers = ["rows", "columns"].map((label, which) =>
      choice(label, names, names[axes[which]], (name) => {
        const k = names.indexOf(name);
        if (axes[1 - which] === k) axes.reverse();
        else axes[which] = k;
        for (const axis of axes) corner[axis] = origin[axis];
        Object.assign(chosen, { axes: [...axes], pages: {} });
        fold();
        onChange(true);
      }),
    );
    return [...(rank > 2 ? pickers : []), ...sliders.values()];
  };
  return { corner, axes, index: indexAt, under, cell, reveal, gridOptions, isPartial, extent, controls };
}
