// Paints a grid's cells. `Cell` in types.d.ts says how one can look.

import { css, INK, mix } from "./colors.js";
import { range } from "./numbers.js";

/**
 * The size at which a label fits a cell, or 0 if it could not be read.
 * @type {(width: number, height: number, chars: number, lines: number) => number}
 */
export function fontSize(width, height, chars, lines) {
  const size = Math.floor(Math.min(12, (width - 5) / (0.6 * chars), (height - 3) / lines));
  return size >= 8 ? size : 0;
}

function ink(theme, { fill = theme.bg, faint }) {
  const color = 0.3 * fill[0] + 0.59 * fill[1] + 0.11 * fill[2] > 120 ? INK : [236, 240, 244];
  return faint ? mix(color, fill, 0.4) : color;
}

// One pixel for each cell, then enlarged: big tiles have tens of thousands of cells.
function paintFills(ctx, theme, cells, xs, ys, pitch) {
  const [rows, cols] = [cells.length, cells[0].length];
  const image = new ImageData(cols, rows);
  const { data } = image;
  const tooFineToHatch = pitch < 5 && mix(theme.bg, theme.muted, 0.45);
  for (let r = 0, at = 0; r < rows; r++) {
    for (let c = 0; c < cols; c++, at += 4) {
      const cell = cells[r][c];
      const fill = (cell?.hatch && tooFineToHatch) || cell?.fill;
      if (fill) {
        data[at] = fill[0];
        data[at + 1] = fill[1];
        data[at + 2] = fill[2];
        data[at + 3] = 255;
      }
    }
  }
  const pixels = new OffscreenCanvas(cols, rows);
  pixels.getContext("2d")?.putImageData(image, 0, 0);
  ctx.imageSmoothingEnabled = false;
  ctx.drawImage(pixels, 0, 0, xs[cols], ys[rows]);
}

// Faint lines between all cells, and firm ones between groups.
function paintBorders(ctx, theme, cells, xs, ys, pitch) {
  const [rows, cols] = [cells.length, cells[0].length];
  const grouped = cells.some((row) => row.some((cell) => cell?.group !== undefined));
  Object.assign(ctx, { fillStyle: css(theme.bg), globalAlpha: pitch >= 20 ? 0.5 : 0.25 });
  if (pitch >= (grouped ? 9 : 5)) {
    for (const x of xs.slice(1, -1)) ctx.fillRect(x, 0, 1, ys[rows]);
    for (const y of ys.slice(1, -1)) ctx.fillRect(0, y, xs[cols], 1);
  }
  const thick = pitch >= 14 ? 2 : 1;
  // Calls `draw` for each stretch of a line along which `differs` holds.
  function stretches(length, differs, draw) {
    for (let k = 0, start = 0; k <= length; k++) {
      if (k < length && differs(k)) continue;
      if (k > start) draw(start, k);
      start = k + 1;
    }
  }
  ctx.globalAlpha = pitch >= 9 ? 1 : 0.6;
  for (let r = 1; grouped && r < rows; r++) {
    const draw = (from, to) => ctx.fillRect(xs[from], ys[r] + 1 - thick, xs[to] - xs[from], thick);
    stretches(cols, (c) => cells[r][c]?.group !== cells[r - 1][c]?.group, draw);
  }
  for (let c = 1; grouped && c < cols; c++) {
    const draw = (from, to) => ctx.fillRect(xs[c] + 1 - thick, ys[from], thick, ys[to] - ys[from]);
    stretches(rows, (r) => cells[r][c]?.group !== cells[r][c - 1]?.group, draw);
  }
  ctx.globalAlpha = 1;
}

function paintMarks(ctx, theme, cells, xs, ys, pitch) {
  const stripes = pitch >= 12 ? [1 / 3, 2 / 3, 1] : [1];
  const size = Math.min(7, pitch / 2);
  Object.assign(ctx, { fillStyle: css(INK), strokeStyle: `rgba(${theme.muted},0.45)`, lineWidth: 1 });
  cells.forEach((row, r) => {
    const [hatches, corners] = [new Path2D(), new Path2D()];
    const line = (path, x0, y0, x1, y1) => {
      path.moveTo(x0, y0);
      path.lineTo(x1, y1);
    };
    row.forEach((cell, c) => {
      const [left, right, top, bottom] = [xs[c], xs[c + 1], ys[r], ys[r + 1]];
      for (const share of cell?.hatch ? stripes : []) {
        const [x, y] = [left + share * (right - left), top + share * (bottom - top)];
        line(hatches, x, top, left, y);
        if (share < 1) line(hatches, right, y, x, bottom);
      }
      if (cell?.corner) {
        line(corners, right - size, top, right, top);
        corners.lineTo(right, top + size);
      }
    });
    ctx.fill(corners);
    ctx.stroke(hatches);
  });
}

function paintLabels(ctx, theme, cells, { width, height, chars, lines }) {
  Object.assign(ctx, { textAlign: "center", textBaseline: "middle" });
  let font = "";
  function write(cell, text, size, r, c, down, across) {
    ctx.fillStyle = css(ink(theme, cell));
    text.forEach((line, k) => {
      const wanted = `${k === 0 && text.length > 1 ? "600 " : ""}${size}px ${theme.mono}`;
      if (font !== wanted) ctx.font = font = wanted;
      const y = (r + down / 2) * height + 0.5 + (k - (text.length - 1) / 2) * size;
      ctx.fillText(line, (c + across / 2) * width, y, across * width - 2);
    });
  }
  const size = fontSize(width, height, chars, lines);
  for (const [r, row] of cells.entries())
    row.forEach((cell, c) => {
      if (size && cell?.text) write(cell, cell.text, size, r, c, 1, 1);
      const joins = (other) => other?.group === cell.group;
      if (size || !cell?.block || joins(row[c - 1]) || joins(cells[r - 1]?.[c])) return;
      let [down, across] = [1, 1];
      while (joins(row[c + across])) across++;
      while (joins(cells[r + down]?.[c])) down++;
      const fits = fontSize(across * width + 2, down * height + 1, chars, 1);
      if (fits) write(cell, [cell.block], fits, r, c, down, across);
    });
}

/**
 * @param {CanvasRenderingContext2D} ctx
 * @param {Theme} theme
 * @param {Record<"rows" | "cols" | "width" | "height" | "chars" | "lines", number>} shape
 * @param {(row: number, col: number, labelled: boolean) => Maybe<Cell>} cellAt
 */
export function paintCells(ctx, theme, shape, cellAt) {
  const { rows, cols, width, height } = shape;
  const pitch = Math.min(width, height);
  const labelled = pitch >= 4;
  const columns = range(cols);
  const cells = range(rows).map((r) => columns.map((c) => cellAt(r, c, labelled)));
  const snapped = (n, size) =>
    range(n + 1).map((k) => Math.round(k * size * devicePixelRatio) / devicePixelRatio);
  const [xs, ys] = [snapped(cols, width), snapped(rows, height)];
  paintFills(ctx, theme, cells, xs, ys, pitch);
  if (pitch >= 3) paintBorders(ctx, theme, cells, xs, ys, pitch);
  if (pitch >= 5) paintMarks(ctx, theme, cells, xs, ys, pitch);
  if (labelled) paintLabels(ctx, theme, cells, shape);
}
