// Back, play and forward buttons with a slider.

import { fontSize } from "../cells.js";
import { css, INK } from "../colors.js";
import { slider } from "../controls.js";
import { h } from "../dom.js";

/**
 * @param {string} noun
 * @param {number} length
 * @param {(step: number) => void} onChange
 */
export function stepper(noun, length, onChange) {
  let [step, timer] = [0, 0];
  const bar = slider(noun, length, 0, jump);
  bar.input.style.width = "220px";
  function go(to) {
    step = (to + length) % length;
    bar.set(step);
    onChange(step);
  }
  /** @param {number} to */
  function jump(to) {
    pause();
    go(to);
  }
  function pause() {
    clearInterval(timer);
    timer = 0;
    play.textContent = "Play";
  }
  function start() {
    if (step === length - 1) go(0);
    const tick = () => (step < length - 1 && el.isConnected ? go(step + 1) : pause());
    timer = setInterval(tick, Math.max(60, Math.min(600, 10000 / length)));
    play.textContent = "Pause";
  }
  const button = (text, onclick) => h("button", { type: "button", onclick }, text);
  const play = button("Play", () => (timer ? pause() : start()));
  play.style.minWidth = "56px";
  const [back, next] = [-1, 1].map((by) => button(by < 0 ? "Back" : "Next", () => jump(step + by)));
  const el = h("div.te-toolbar", h("span.te-buttons", back, play, next), bar);
  return Object.assign(el, { go: jump });
}

/**
 * A line through the accesses: strong so far, faint for those to come. A null point breaks it.
 * If `numbered`, each point is a badge where there is room for one.
 * @param {Pen} pen
 * @param {(At | null)[]} points
 * @param {number} step
 */
export function trail(pen, points, step, numbered = false) {
  const { ctx, theme, width, height } = pen;
  const pitch = Math.min(width, height);
  const chars = `${points.length - 1}`.length;
  const size = numbered && fontSize(width - 3, height - 5, chars, 1);
  const spots = points.map((at) => at && [at[1] * width, at[0] * height]);
  Object.assign(ctx, {
    lineWidth: pitch < 8 ? 1 : 1.5,
    lineJoin: "round",
    textAlign: "center",
    textBaseline: "middle",
  });
  ctx.font = `${size || 10}px ${theme.mono}`;
  for (const { from, to, color } of [
    { from: step, to: spots.length, color: theme.muted },
    { from: 0, to: step + 1, color: INK },
  ]) {
    Object.assign(ctx, { strokeStyle: css(color), globalAlpha: numbered ? 1 : 0.55 });
    ctx.beginPath();
    spots.slice(from, to).forEach((at, k, part) => {
      if (at)
        if (part[k - 1]) ctx.lineTo(at[0], at[1]);
        else ctx.moveTo(at[0], at[1]);
    });
    ctx.stroke();
  }
  ctx.globalAlpha = 1;
  spots.forEach((at, n) => {
    if (!at || pitch < 8) return;
    const [w, ht] = size ? [Math.max(size + 5, 0.6 * size * chars + 7), size + 5] : [5, 5];
    ctx.fillStyle = css(n <= step ? INK : size ? theme.bg : theme.muted);
    ctx.beginPath();
    ctx.roundRect(at[0] - w / 2, at[1] - ht / 2, w, ht, ht / 2);
    ctx.fill();
    ctx.fillStyle = n <= step ? "white" : css(theme.muted);
    if (size) ctx.fillText(`${n}`, at[0], at[1] + 0.5);
  });
}

// The middle of a group of cells or, to stay clear of their labels, a point `low` in its row.
export function centre(cells, low = false) {
  const drawn = cells.filter(Boolean);
  const mean = (k) => drawn.reduce((total, at) => total + at[k], 0) / drawn.length;
  return drawn.length ? [low ? Math.floor(mean(0)) + 0.86 : mean(0) + 0.5, mean(1) + 0.5] : null;
}
