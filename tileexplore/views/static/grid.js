// A grid of cells on a canvas, with rulers, hover, picking and arrow keys. Where the cells are too small
// for their labels, a lens follows the cursor.

import { fontSize, paintCells } from "./cells.js";
import { css, INK, theme } from "./colors.js";
import { h } from "./dom.js";
import { clamp } from "./numbers.js";

const TOP = 18;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * Gives an element with `repaint()` for changed cells and `refresh()` for a changed overlay.
 * @param {GridOptions} options
 */
export function grid(options) {
  const { rows, cols, chars = 3, lines = 1, maxHeight = 520, rowLabel = String, colLabel = String } = options;
  const base = h("canvas");
  const top = h("canvas.te-top", { tabindex: 0, role: "application", "aria-label": options.name });
  const lens = h("canvas.te-lens", { hidden: true });
  const el = h("div.te-grid", base, top, lens);
  const widest = Math.max(`${rowLabel(0)}`.length, `${rowLabel(rows - 1)}`.length);
  const titleWidth = options.rowTitle ? Math.max(14, 6 * options.rowTitle.length + 2) : 0;
  const left = 8 + 6 * widest + titleWidth;
  const above = TOP + (options.colTitle ? 12 : 0);
  const roomy = options.cellSize ?? [Math.max(36, 7 * chars + 12), Math.max(30, 13 * lines + 8)];
  let colors, width, height;
  let [room, due] = [0, false];
  /** @type {At | null} */
  let cursor = null;

  function context(canvas, w, ht) {
    const ratio = devicePixelRatio;
    Object.assign(canvas, { width: Math.ceil(w * ratio), height: Math.ceil(ht * ratio) });
    Object.assign(canvas.style, { width: `${canvas.width / ratio}px`, height: `${canvas.height / ratio}px` });
    const ctx = canvas.getContext("2d", { willReadFrequently: true }); // keeps dozens of canvases off the GPU
    ctx.scale(ratio, ratio);
    return ctx;
  }
  const surface = (canvas) => context(canvas, left + cols * width + 10, above + rows * height + 3);

  function rulers(ctx) {
    const every = (size, needed) => 2 ** Math.max(0, Math.ceil(Math.log2(needed / size)));
    Object.assign(ctx, { font: `10px ${colors.mono}`, fillStyle: css(colors.muted), textBaseline: "middle" });
    ctx.textAlign = "right";
    for (let r = 0; r < rows; r += every(height, height < 12 ? 24 : 12)) {
      ctx.fillText(rowLabel(r), left - 5, above + (r + 0.5) * height);
    }
    ctx.textAlign = "center";
    const needed = 6 * `${colLabel(cols - 1)}`.length + (width < 12 ? 14 : 5);
    for (let c = 0; c < cols; c += every(width, needed))
      ctx.fillText(colLabel(c), left + (c + 0.5) * width, above - 8);
    ctx.textAlign = "left";
    if (options.colTitle) ctx.fillText(`${options.colTitle} →`, left, 8);
    if (!options.rowTitle) return;
    ctx.textAlign = "center";
    ctx.fillText(options.rowTitle, titleWidth / 2, above + 6);
    ctx.fillText("↓", titleWidth / 2, above + 18);
  }

  function paint() {
    due = false;
    // JupyterLab hides the whole page while it changes theme, so keep the last width.
    room = el.clientWidth || room;
    if (!room || !el.isConnected) return;
    colors = theme(el);
    // Cells are a whole number of pixels, unless that would waste much of the room.
    const whole = (size) => {
      const pixels = size * devicePixelRatio;
      return Math.floor(pixels) > 0.85 * pixels ? Math.floor(pixels) / devicePixelRatio : size;
    };
    const fit = [(room - left - 10) / cols, maxHeight / rows];
    width = whole(Math.min(fit[0], roomy[0]));
    height = whole(Math.min(fit[1], roomy[1]));
    // Cells stay near square, unless stretching is what lets them be read.
    if (!options.cellSize && !fontSize(width, height, chars, lines)) {
      [width, height] = [
        Math.min(width, Math.max(height * 2, 6)),
        Math.min(height, Math.max(width * 1.5, 4)),
      ].map(whole);
      if (Math.max(...fit) < 3 * Math.min(...fit)) width = height = Math.min(width, height);
    }
    Object.assign(top.dataset, { left, top: above, width, height });
    const ctx = surface(base);
    rulers(ctx);
    ctx.translate(left, above);
    paintCells(ctx, colors, { rows, cols, width, height, chars, lines }, (r, c, labelled) =>
      options.cell(r, c, colors, labelled),
    );
    refresh();
  }
  // Any number of changes in one event cost one painting.
  const repaint = () => {
    if (!due) queueMicrotask(paint);
    due = true;
  };

  /** @returns {Pen} */
  function pen(ctx, w, ht) {
    const stroke = (trace, color, thickness) => {
      for (const [style, size] of [
        [[255, 255, 255], thickness + 2],
        [color, thickness],
      ]) {
        Object.assign(ctx, { strokeStyle: css(style), lineWidth: size, lineJoin: "round", lineCap: "round" });
        ctx.beginPath();
        trace();
        ctx.stroke();
      }
    };
    const boxes = (list, color = INK, thickness = Math.min(w, ht) < 6 ? 1 : 2) =>
      stroke(
        () => {
          for (const [r, c, down = 1, across = 1] of list) ctx.rect(c * w, r * ht, across * w, down * ht);
        },
        color,
        thickness,
      );
    function outline(cells, thickness = 2, color = INK) {
      const inside = new Set(cells.map(String));
      const edge = (r, c, dr, dc) => {
        ctx.moveTo(c * w, r * ht);
        ctx.lineTo((c + dc) * w, (r + dr) * ht);
      };
      const trace = ([r, c]) => {
        if (!inside.has(`${r - 1},${c}`)) edge(r, c, 0, 1);
        if (!inside.has(`${r + 1},${c}`)) edge(r + 1, c, 0, 1);
        if (!inside.has(`${r},${c - 1}`)) edge(r, c, 1, 0);
        if (!inside.has(`${r},${c + 1}`)) edge(r, c + 1, 1, 0);
      };
      stroke(() => cells.forEach(trace), color, thickness);
    }
    /** @param {At} cell */
    function spot([r, c]) {
      if (Math.min(w, ht) >= 8) boxes([[r, c]], INK, 2.5);
      else stroke(() => ctx.arc((c + 0.5) * w, (r + 0.5) * ht, 8, 0, 2 * Math.PI), INK, 1.5);
    }
    function veil(cells) {
      ctx.fillStyle = `rgba(${colors.bg},0.5)`;
      ctx.fillRect(0, 0, cols * w, rows * ht);
      for (const [r, c] of cells) ctx.clearRect(c * w, r * ht, w, ht);
    }
    return { ctx, theme: colors, width: w, height: ht, boxes, outline, spot, veil };
  }

  function decorate(ctx, w, ht) {
    const tool = pen(ctx, w, ht);
    options.overlay?.(tool);
    if (cursor) tool.boxes([cursor], INK, 2);
  }

  function magnify() {
    lens.hidden = !cursor || !chars || fontSize(width, height, chars, lines) > 0;
    if (!cursor || lens.hidden) return;
    const [w, ht] = [Math.max(26, 6 * chars + 8), Math.max(20, 11 * lines + 6)];
    const [down, across] = [Math.min(rows, 5), Math.min(cols, w > 34 ? 5 : 7)];
    const r0 = clamp(cursor[0] - (down >> 1), 0, rows - down);
    const c0 = clamp(cursor[1] - (across >> 1), 0, cols - across);
    const ctx = context(lens, across * w, down * ht);
    const shape = { rows: down, cols: across, width: w, height: ht, chars, lines };
    paintCells(ctx, colors, shape, (r, c) => options.cell(r0 + r, c0 + c, colors, true));
    pen(ctx, w, ht).boxes([[cursor[0] - r0, cursor[1] - c0]]);
    const [x, y] = [left + (cursor[1] + 0.5) * width, above + (cursor[0] + 0.5) * height];
    lens.style.left = `${x + 24 + across * w < room ? x + 24 : Math.max(0, x - 24 - across * w)}px`;
    lens.style.top = `${clamp(y + 16, 0, Math.max(0, el.clientHeight - down * ht))}px`;
  }

  const refresh = () => {
    if (!colors || due) return;
    const ctx = surface(top);
    ctx.translate(left, above);
    decorate(ctx, width, height);
    magnify();
  };

  function point(at) {
    if (`${at}` === `${cursor}`) return;
    cursor = at;
    options.onHover?.(at);
    refresh();
  }
  function under(event) {
    const box = top.getBoundingClientRect();
    const r = Math.floor((event.clientY - box.top - above) / height);
    const c = Math.floor((event.clientX - box.left - left) / width);
    return r >= 0 && r < rows && c >= 0 && c < cols ? [r, c] : null;
  }
  top.onpointermove = (event) => {
    const [before, at] = [`${cursor}`, under(event)];
    point(at);
    if (event.buttons === 1 && at && `${at}` !== before) options.onDrag?.(at);
  };
  top.onpointerdown = (event) => {
    if (event.button === 0) {
      point(under(event));
      options.onPick?.(cursor);
    }
  };
  top.onpointerleave = top.onblur = () => point(null);
  top.onkeydown = (event) => {
    const step = ARROWS[event.key];
    const far = event.shiftKey ? 8 : 1;
    if (step && !cursor) point([0, 0]);
    else if (step && cursor)
      point([clamp(cursor[0] + far * step[0], 0, rows - 1), clamp(cursor[1] + far * step[1], 0, cols - 1)]);
    else if (event.key === "Enter" || event.key === " ") options.onPick?.(cursor);
    else if (event.key === "Escape") options.onPick?.(null);
    else return;
    event.preventDefault();
    event.stopPropagation();
  };

  // The size is known only in the page, which a widget or a hidden tab may join much later.
  const resized = () => el.clientWidth > 0 && el.clientWidth !== room && repaint();
  new ResizeObserver(() => requestAnimationFrame(resized)).observe(el);
  repaint();
  base.addEventListener("te-theme", repaint);
  return Object.assign(el, { repaint, refresh });
}
