// Points under the roofs of their GPUs, on logarithmic axes. See verdict.py for a point.

import { fill, h, svg } from "../../../static/dom.js";

const [LEFT, RIGHT, TOP, BOTTOM, SIZE] = [38, 6, 14, 17, 4];
const figure = (n) => (n >= 1e4 ? `${n / 1000}k` : `${+n.toPrecision(2)}`);
const intensity = ({ flops, bytes }) => flops / bytes;
const ridge = (roof) => intensity(roof);
const height = (roof, x) => Math.min(roof.flops, roof.bytes * x) / 1e12;
const speed = ({ flops, seconds }) => flops / seconds / 1e12;

function marker({ origin, isPinned }, x, y) {
  const kind = `te-point.te-is-${isPinned ? "pinned" : origin}`;
  return isPinned
    ? svg(`path.${kind}`, { d: `M${x - 5} ${y}l5 -5l5 5l-5 5z` })
    : svg(`circle.${kind}`, { cx: x, cy: y, r: origin === "predicted" ? SIZE : SIZE - 0.5 });
}

// The same mark, to stand beside a point's text.
export const pointKey = (point) =>
  svg("svg.te-point-key", { viewBox: "0 0 12 12", "aria-hidden": true }, marker(point, 6, 6));

function ticks(low, high, most) {
  const powers = [];
  for (let n = 10 ** Math.floor(Math.log10(low)); n <= high; n *= 10) powers.push(n);
  const within = (steps) =>
    powers.flatMap((n) => steps.map((k) => k * n)).filter((n) => low <= n && n <= high);
  const sparse = within([1]);
  const every = Math.ceil(sparse.length / most);
  return (
    [within([1, 2, 5]), within([1, 3])].find((some) => some.length <= most) ??
    sparse.filter((_, k) => k % every === 0)
  );
}

/**
 * Null if there is no arithmetic or no traffic to place a point by. The first point's roof is drawn solid.
 * A point with `isFaint` recedes, and one with a `label` has it written beside it.
 * @param {Data[]} all
 * @param {number} tall in pixels
 */
export function roofline(all, tall) {
  const points = all.filter(({ flops, bytes }) => flops > 0 && bytes > 0);
  if (points[0] !== all[0]) return null;
  const roofed = points.filter((point) => point.roof);
  const roofs = roofed.filter(
    ({ roof }, k) => k === roofed.findIndex((other) => JSON.stringify(other.roof) === JSON.stringify(roof)),
  );
  const xs = [...points.map(intensity), ...roofs.map(({ roof }) => ridge(roof))];
  const [left, right] = [Math.min(...xs) / 3, Math.max(...xs) * 3];
  const ys = [...points.map(speed), ...roofs.flatMap(({ roof }) => [height(roof, left), roof.flops / 1e12])];
  const spanned = Math.max(...ys) / Math.min(...ys);
  const [low, high] = [Math.min(...ys) / spanned ** 0.08, Math.max(...ys) * spanned ** 0.06];
  const picture = svg("svg", { role: "img", "aria-label": "roofline", height: tall });

  function draw(width) {
    const along = (value, from, to) => Math.log(value / from) / Math.log(to / from);
    const x = (value) => LEFT + along(value, left, right) * (width - LEFT - RIGHT);
    const y = (value) => tall - BOTTOM - along(value, low, high) * (tall - TOP - BOTTOM);
    const path = (roof) =>
      [left, ridge(roof), right].map((at) => `${x(at)} ${y(height(roof, at))}`).join("L");
    const names = roofs.map(({ gpu }, k) => (k ? ` · ${gpu} (dashed)` : gpu));
    fill(
      picture,
      svg("path.te-under-roof", { d: `M${path(roofs[0].roof)}V${tall - BOTTOM}H${LEFT}z` }),
      ticks(low, high, tall / 32).map((n) => [
        svg("line.te-rule", { x1: LEFT, x2: width - RIGHT, y1: y(n), y2: y(n) }),
        svg("text", { x: LEFT - 4, y: y(n) + 3.5, "text-anchor": "end" }, figure(n)),
      ]),
      ticks(left, right, width / 44).map((n) => [
        svg("line.te-rule", { x1: x(n), x2: x(n), y1: TOP, y2: tall - BOTTOM }),
        x(n) < width - 72 && svg("text", { x: x(n), y: tall - 5, "text-anchor": "middle" }, figure(n)),
      ]),
      svg("text", { x: 0, y: 9 }, "TFLOP/s"),
      svg(
        "text",
        { x: width - RIGHT, y: 9, "text-anchor": "end" },
        names.length > 2 ? `${names[0]} · others dashed` : names,
      ),
      svg("text", { x: width - RIGHT, y: tall - 5, "text-anchor": "end" }, "FLOP/byte"),
      roofs.map(({ roof }, k) => svg(k ? "path.te-roof.te-other" : "path.te-roof", { d: `M${path(roof)}` })),
      points.toReversed().map((point) => {
        const [px, py] = [x(intensity(point)), y(speed(point))];
        return svg(
          point.isFaint ? "g.te-faint" : "g",
          svg("title", `${point.text}; ${figure(intensity(point))} FLOP a byte`),
          marker(point, px, py),
          point.label && svg("text", { x: px + 8, y: py + 3.5 }, point.label),
        );
      }),
    );
  }

  const el = h("div.te-roofline", picture);
  new ResizeObserver(() => el.clientWidth && draw(el.clientWidth)).observe(el);
  return el;
}
