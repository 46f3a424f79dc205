// Colours for canvases, as [r, g, b], read from the theme.

import { range } from "./numbers.js";

// For text and marks on coloured cells, which are light in both themes.
export const INK = [27, 33, 41];

export const mix = (a, b, share) => a.map((value, k) => Math.round(value + (b[k] - value) * share));
export const css = (color) => `rgb(${color})`;

// The colours in force at `el`, which must be in the page.
export function theme(el) {
  const style = getComputedStyle(el);
  const read = (name) => {
    const hex = style.getPropertyValue(`--te-${name}`).trim();
    return [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  };
  const names = ["bg", "panel", "line", "fg", "muted", "blue", "orange", "green", "purple"];
  const colors = Object.fromEntries(names.map((name) => [name, read(name)]));
  const hues = range(8).map((k) => read(`c${k}`));
  const made = new Map();
  return {
    ...colors,
    mono: style.getPropertyValue("--te-mono"),
    fade: (color) => made.get(color) ?? made.set(color, mix(color, colors.bg, 0.76)).get(color),
    category(value, total) {
      const [hue, white] = shade(value, total);
      const key = hue + white;
      if (!made.has(key)) made.set(key, mix(hues[hue], [255, 255, 255], white));
      return made.get(key);
    },
  };
}

// Category `value` of `total`, as a hue and a share of white. Past eight, neighbours share a hue.
export function shade(value, total) {
  const run = Math.ceil(total / 8);
  return [Math.floor(value / run) % 8, run > 1 ? (0.5 * (value % run)) / run : 0];
}

// The same colour for HTML and SVG.
export function categoryCss(value, total) {
  const [hue, white] = shade(value, total);
  return `color-mix(in srgb, var(--te-c${hue}), white ${100 * white}%)`;
}
