// Back, play and forward buttons with a slider.

import { h } from "./dom.js";
import { slider } from "./controls.js";

export function stepper(noun, length, onChange) {
  let [step, timer] = [0, null];
  const bar = slider(noun, length, 0, (to) => (pause(), go(to)), (n) => `${n} of 0–${length - 1}`);
  bar.querySelector("input").style.width = "220px";
  function go(to) {
    step = (to + length) % length;
    bar.set(step);
    onChange(step);
  }
  function pause() {
    timer = clearInterval(timer);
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
  const [back, next] = [-1, 1].map((by) => button(by < 0 ? "Back" : "Next", () => (pause(), go(step + by))));
  const el = h("div.te-toolbar", h("span.te-buttons", back, play, next), bar);
  el.go = (to) => (pause(), go(to));
  return el;
}

// A line through the centres of the accesses: solid so far, thin for those to come. Null breaks it.
export function trail(pen, centres, step) {
  const { ctx, theme, width, height } = pen;
  const small = Math.min(width, height) < 8;
  for (const [from, to, alpha] of [[step, centres.length, 0.3], [0, step + 1, 0.9]]) {
    Object.assign(ctx, { globalAlpha: alpha, strokeStyle: `rgb(${theme.fg})`, fillStyle: `rgb(${theme.fg})`, lineWidth: small ? 1 : 1.5, lineJoin: "round" });
    const points = centres.slice(from, to).map((at) => at && [at[1] * width, at[0] * height]);
    ctx.beginPath();
    points.forEach((at, k) => at && (points[k - 1] ? ctx.lineTo(...at) : ctx.moveTo(...at)));
    ctx.stroke();
    ctx.beginPath();
    for (const [x, y] of small ? [] : points.filter(Boolean)) ctx.moveTo(x, y), ctx.arc(x, y, 2.5, 0, 2 * Math.PI);
    ctx.fill();
  }
  ctx.globalAlpha = 1;
}

// Where the trail passes a group of cells: at their middle, but low, to stay clear of the labels.
export function centre(cells) {
  const drawn = cells.filter(Boolean);
  const mean = (k) => drawn.reduce((total, at) => total + at[k], 0) / drawn.length;
  return drawn.length ? [Math.floor(mean(0)) + 0.84, mean(1) + 0.5] : null;
}
