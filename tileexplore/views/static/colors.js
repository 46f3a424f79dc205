// Colours for canvases, as [r, g, b], read from the theme.

import { range } from "./numbers.js";

// For text and marks on coloured cells, which are light in both themes.
export const INK = [27, 33, 41];

/** @type {(a: Color, b: Color, share: number) => Color} */
export const mix = (a, b, share) => a.map((value, k) => Math.round(value + (b[k] - value) * share));
/** @type {(color: Color) => string} */
export const css = (color) => `rgb(${color})`;

/**
 * The colours in force at `el`, which must be in the page.
 * @param {Element} el
 */
export function theme(el) {
  const style = getComputedStyle(el);
  const read = (name) => {
    const hex = style.getPropertyValue(`--te-${name}`).trim();
    return [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  };
  const colors = {
    bg: read("bg"),
    panel: read("panel"),
    line: read("line"),
    fg: read("fg"),
    muted: read("muted"),
    blue: read("blue"),
    orange: read("orange"),
    green: read("green"),
    purple: read("purple"),
  };
  const hues = range(8).map((k) => read(`c${k}`));
  const palettes = new Map();
  function toward(share) {
    const known = new Map();
    return (color) => known.get(color) ?? known.set(color, mix(color, colors.bg, share)).get(color);
  }
  return {
    ...colors,
    plain: mix(colors.panel, colors.line, 0.4),
    mono: style.getPropertyValue("--te-mono"),
    soften: toward(0.45),
    fade: toward(0.8),
    // Category `value` of `total`. Past eight, neighbours share a hue and grow paler.
    /** @type {(value: number, total: number) => Color} */
    category(value, total) {
      const run = Math.ceil(total / 8);
      const steps = Math.min(run, 32);
      if (!palettes.has(steps)) {
        palettes.set(
          steps,
          hues.map((hue) => range(steps).map((k) => mix(hue, [255, 255, 255], (0.5 * k) / steps))),
        );
      }
      return palettes.get(steps)[Math.floor(value / run) % 8][Math.floor(((value % run) * steps) / run)];
    },
  };
}

/**
 * The colour of `category`, for HTML and SVG.
 * @type {(value: number, total: number) => string}
 */
export function categoryCss(value, total) {
  const run = Math.ceil(total / 8);
  return `color-mix(in srgb, var(--te-c${Math.floor(value / run) % 8}), white ${(50 * (value % run)) / run}%)`;
}
