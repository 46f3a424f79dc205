// Sizes, times and sets of ranks as text.

const short = (value) => (value >= 100 ? Math.round(value).toLocaleString("en") : `${+value.toPrecision(3)}`);

/** @type {(size: number) => string} */
export function bytes(size) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(size || 1) / 3)));
  return `${short(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @type {(micro: number) => string} */
export const time = (micro) => (micro >= 1000 ? `${short(micro / 1000)} ms` : `${short(micro)} µs`);
/** @type {(share: number | null) => string} */
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);

/**
 * "0–3, 8" for sorted numbers.
 * @type {(numbers: number[]) => string}
 */
export function spans(numbers) {
  const runs = [];
  for (const n of numbers) {
    if (runs.at(-1)?.[1] === n - 1) runs.at(-1)[1] = n;
    else runs.push([n, n]);
  }
  return runs.map(([a, b]) => (a === b ? a : `${a}${b > a + 1 ? "–" : ", "}${b}`)).join(", ");
}

/** @type {(ranks: number[]) => string} */
export const rankList = (ranks) => `${ranks.length === 1 ? "rank" : "ranks"}\u00a0${spans(ranks)}`;

/**
 * Round numbers from 0 to `end`, about `wanted` of them.
 * @type {(end: number, wanted: number) => number[]}
 */
export function ticks(end, wanted) {
  const unit = 10 ** Math.floor(Math.log10(end / wanted));
  const step = unit * ([1, 2, 5, 10].find((factor) => factor * unit * wanted >= end) ?? 10);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, k) => k * step);
}
