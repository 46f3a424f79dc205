// Paints cells. A cell is null, or has any of:
//   fill     [r, g, b]            text     lines of label
//   hatch    stripes across it    corner   a dark corner mark
//   faint    a quiet label        group    neighbours of one group are drawn as one block

import { css, mix, INK } from "./colors.js";

// The size at which a label fits a cell, or 0 if it could not be read.
export function fontSize(width, height, chars, lines) {
  const size = Math.floor(Math.min(12, (width - 3) / (0.6 * chars), (height - 2) / lines));
  return size >= 8 ? size : 0;
}

function ink(theme, { fill = theme.bg, faint }) {
  const color = 0.3 * fill[0] + 0.59 * fill[1] + 0.11 * fill[2] > 120 ? INK : [236, 240, 244];
  return faint ? mix(color, fill, 0.4) : color;
}

export function paintCells(ctx, theme, { rows, cols, width, height, chars, lines }, cellAt) {
  const small = Math.min(width, height);
  const size = fontSize(width, height, chars, lines);
  const [edges, seams, hatches, corners] = [new Path2D(), new Path2D(), new Path2D(), new Path2D()];
  const styles = new Map();
  const style = (color) => styles.get(color) ?? styles.set(color, css(color)).get(color);
  const labelled = [];
  let previous = [];
  for (let r = 0; r < rows; r++) {
    const row = [];
    for (let c = 0; c < cols; c++) row.push(cellAt(r, c));
    const y = r * height;
    for (let c = 0, start = 0; c < cols; c++) {
      const [cell, x] = [row[c], c * width];
      // One rectangle for each run of a colour: large tiles have tens of thousands of cells.
      if (row[c + 1]?.fill !== cell?.fill) {
        if (cell?.fill) {
          ctx.fillStyle = style(cell.fill);
          ctx.fillRect(start * width, y, x + width - start * width, height);
        }
        start = c + 1;
      }
      if (!cell) continue;
      const border = (other) => (cell.group === undefined ? small >= 5 && seams : other?.group !== cell.group ? small >= 3 && edges : small >= 9 && seams);
      const [west, north] = [c && border(row[c - 1]), r && border(previous[c])];
      if (west) (west.moveTo(x, y), west.lineTo(x, y + height));
      if (north) (north.moveTo(x, y), north.lineTo(x + width, y));
      for (const t of !cell.hatch ? [] : small >= 12 ? [1 / 3, 2 / 3, 1] : [1]) {
        hatches.moveTo(x + t * width, y), hatches.lineTo(x, y + t * height);
        if (t < 1) (hatches.moveTo(x + width, y + t * height), hatches.lineTo(x + t * width, y + height));
      }
      if (cell.corner) {
        const side = Math.min(8, small / 2);
        corners.moveTo(x + width - side, y), corners.lineTo(x + width, y), corners.lineTo(x + width, y + side);
      }
      if (size && cell.text) labelled.push([cell, x + width / 2, y + height / 2]);
    }
    previous = row;
  }
  ctx.fillStyle = css(INK);
  ctx.fill(corners);
  const strokes = [[hatches, theme.muted, 0.45, 1], [seams, theme.bg, 0.5, 1], [edges, theme.bg, small >= 9 ? 1 : 0.6, small >= 14 ? 2 : 1]];
  for (const [path, color, globalAlpha, lineWidth] of strokes) {
    Object.assign(ctx, { strokeStyle: css(color), globalAlpha, lineWidth });
    ctx.stroke(path);
  }
  Object.assign(ctx, { globalAlpha: 1, textAlign: "center", textBaseline: "middle" });
  for (const [cell, x, y] of labelled) {
    ctx.fillStyle = css(ink(theme, cell));
    cell.text.forEach((line, k) => {
      ctx.font = `${k === 0 && lines > 1 ? "600 " : ""}${size}px ${theme.mono}`;
      ctx.fillText(line, x, y + 0.5 + (k - (cell.text.length - 1) / 2) * size, width - 2);
    });
  }
}
