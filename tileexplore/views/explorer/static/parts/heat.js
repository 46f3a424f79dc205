// Numbers as colours and as labels, for the Values tab.

import { mix } from "../../../static/colors.js";
import { h } from "../../../static/dom.js";

const ARRAYS = {
  Uint8: Uint8Array,
  Float32: Float32Array,
  Float64: Float64Array,
  BigInt64: BigInt64Array,
  BigUint64: BigUint64Array,
};
const SENTINEL = 1e30; // a number this large stands for "none yet", and must not flatten the others' colours

/** @type {(packed: Data) => Data} */
export const unpacked = ({ kind, bytes }) =>
  new ARRAYS[kind](Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0)).buffer);

/** @type {(value: number | bigint, digits: number) => string} */
export function numberText(value, digits) {
  if (typeof value === "bigint" || Number.isNaN(value)) return `${value}`;
  if (!Number.isFinite(value)) return value > 0 ? "+∞" : "−∞";
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 10 ** Math.max(digits + 3, 6)) return `${value}`;
  const rounded = +value.toPrecision(digits);
  return size < 1e-3 || size >= 1e6 ? rounded.toExponential().replace("e+", "e") : `${rounded}`;
}

/**
 * Blue below zero and orange above, or from the least to the greatest if all lie on one side.
 * `look` gives a value's cell, and `keys` is the legend.
 * @param {Data} values
 */
export function heat(values, isBoolean = false) {
  let [low, high] = [Infinity, -Infinity];
  const odd = new Set();
  for (const each of values) {
    const value = Number(each);
    if (!Number.isFinite(value)) odd.add(numberText(value, 1));
    else if (Math.abs(value) < SENTINEL) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low < 0 && high > 0) [low, high] = [-Math.max(-low, high), Math.max(-low, high)];
  if (isBoolean) [low, high] = [0, 1];
  if (low === high) [low, high] = [Math.min(low, 0), Math.max(high, 0)];
  const [above, below] = [Math.max(low, 0), Math.min(high, 0)];
  const share = (value, from, to) => (to === from ? 0 : Math.min(1, Math.abs((value - from) / (to - from))));

  /** @type {(value: number, theme: Theme) => Cell} */
  function look(value, theme) {
    if (Number.isNaN(value)) return { fill: theme.purple, corner: true };
    if (value === Infinity) return { fill: theme.green, corner: true };
    if (value === -Infinity) return { fill: theme.bg, hatch: true };
    if (value < 0) return { fill: mix(theme.plain, theme.blue, share(value, below, low)) };
    return { fill: mix(theme.plain, theme.orange, share(value, above, high)) };
  }
  const stops = [low < 0 && "var(--te-blue)", "var(--te-plain)", high > 0 && "var(--te-orange)"];
  const ends = isBoolean ? ["False", "True"] : [low, high].map((end) => numberText(end, 3));
  return { look, odd, keys: low < high && ramp(ends, stops.filter(Boolean)) };
}

/** @type {(ends: string[], colors: unknown[]) => HTMLElement} */
export const ramp = ([from, to], colors) =>
  h("span.te-key", from, h("i.te-ramp", { style: `background: linear-gradient(90deg, ${colors})` }), to);
