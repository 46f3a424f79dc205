// Index arithmetic. Everything is row-major: the last digit is the fastest.

/** @type {(n: number) => number[]} */
export const range = (n) => [...Array(n).keys()];
/** @type {(values: number[]) => number} */
export const product = (values) => values.reduce((a, b) => a * b, 1);
/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
/** @type {(index: number[], lengths: number[]) => number} */
export const flat = (index, lengths) => index.reduce((total, i, k) => total * lengths[k] + i, 0);
/** @type {(values: number[]) => string} */
export const tuple = (values) => `(${values.join(", ")})`;
/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) =>
  `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

/** @type {(value: number, lengths: number[]) => number[]} */
export function digits(value, lengths) {
  const result = [];
  for (let k = lengths.length - 1; k >= 0; k--) {
    result[k] = value % lengths[k];
    value = Math.floor(value / lengths[k]);
  }
  return result;
}

/**
 * A whole table, in row-major order.
 * @type {(table: Data, lengths: number[]) => Float64Array}
 */
export function expand(table, lengths) {
  const all = new Float64Array(product(lengths));
  for (const { steps, values } of table) {
    let n = 0;
    const walk = (k, at) => {
      if (k === lengths.length) all[n++] += values[at];
      else for (let i = 0; i < lengths[k]; i++) walk(k + 1, at + i * steps[k]);
    };
    walk(0, 0);
  }
  return all;
}

/**
 * The row-major position of an index in the box at `origin`, or -1 outside it.
 * @type {(index: number[], origin: number[], lengths: number[]) => number}
 */
export function position(index, origin, lengths) {
  let n = 0;
  for (let k = 0; k < lengths.length; k++) {
    const i = index[k] - origin[k];
    if (i < 0 || i >= lengths[k]) return -1;
    n = n * lengths[k] + i;
  }
  return n;
}

/**
 * Reads a table made by tables.py, at an index counted from the table's own corner.
 * @type {(table: Data, index: number[]) => number}
 */
export function lookup(table, index) {
  let total = 0;
  for (const { steps, values } of table) {
    let at = 0;
    for (let k = 0; k < steps.length; k++) at += steps[k] * index[k];
    total += values[at];
  }
  return total;
}
