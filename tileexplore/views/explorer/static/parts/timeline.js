// Tracks of bars over one window of time, with an overview of the whole beneath. See pipeline.py for the data.

import { fill, h, svg } from "../../../static/dom.js";
import { clamp } from "../../../static/numbers.js";
import { grouped, whole } from "./parts.js";

const [LEFT, RIGHT, TOP, LETTER, SHORTEST] = [124, 4, 18, 6.1, 200];
const MOST_BARS = 1200;
const HEIGHTS = { producer: 20, copy: 16, slot: 14, compute: 22, tensor: 16 };
export const isWait = (bar) => bar.kind.startsWith("wait");
// A trace knows only when a load was issued, which may be long before the wait for it.
export const isCausedEarlier = (bar) => bar.cause?.track.kind === "producer" && bar.kind === "wait full";
export const lookOf = (kind) => `te-bar-${kind.replace(" ", "-")}`;

// A round one, for up to six ticks.
export function tickStep(span) {
  const power = 10 ** Math.floor(Math.log10(span / 6));
  return ([1, 2, 5].find((k) => k * power >= span / 6) ?? 10) * power;
}

// The longest that fits is written on the bar.
function captions({ kind, label, iteration, track }) {
  const number = iteration === null ? "" : ` ${iteration}`;
  if (track.kind === "slot") return [kind + number, `${iteration}`];
  const what = kind.slice(5);
  if (what === "full" || what === "free") return [`until ${label} ${what}`, `until ${what}`, "wait"];
  if (kind.startsWith("wait")) return [`wait: ${what}`, "wait"];
  if (kind === "store") return [`store ${label}`, label];
  const words = label.split(", ");
  return [label + number, label, ...words.map((_, k) => `${words.slice(0, words.length - k).join(", ")}…`)];
}

// Several timelines lie one above another, each under its title.
function unpack(timelines) {
  let y = TOP;
  const groups = timelines.map(({ title, cycles, lanes: tracks, looks, bars }, number) => {
    if (timelines.length > 1) y += number ? 24 : 14;
    const heading = y;
    const rows = tracks.map((track, k) => {
      const follows = k > 0 && tracks[k - 1].name[0] === track.name[0];
      const top = y + (follows ? 2 : tracks[k - 1]?.kind === track.kind ? 5 : 8);
      y = top + HEIGHTS[track.kind];
      return { ...track, title, cycles, follows, top, height: HEIGHTS[track.kind], bars: [] };
    });
    const own = bars.map(([lane, look, gap, length, tile, iteration]) => {
      const track = rows[lane];
      const start = (track.bars.at(-1)?.end ?? 0) + gap;
      const bar = { ...looks[look], look: looks[look], track, start, end: start + length, tile, iteration };
      track.bars.push(bar);
      return bar;
    });
    for (const [k, bar] of own.entries()) bar.cause = own[bars[k][6]];
    return { title, cycles, heading, rows, own };
  });
  const [rows, all] = [groups.flatMap((each) => each.rows), groups.flatMap((each) => each.own)];
  return { groups, rows, all, height: y + 4 };
}

// `el.show([start, end])` and `el.zoom(factor)` move the window, and `el.mark(place)` lights a line's bars.
export function timeline(timelines, { onPoint, onPick, onWindow }) {
  const { groups, rows, all, height } = unpack(timelines);
  const total = Math.max(...timelines.map(({ cycles }) => cycles));
  let [width, from, to] = [860, 0, total];
  /** @type {[Data, SVGElement][]} */
  let shown = [];
  const isVisible = (bar) => bar && bar.end > from && bar.start < to;
  /** @type {string | null} */
  let place = null;
  /** @type {Data} */
  let current = null;
  const x = (time) => LEFT + ((time - from) / (to - from)) * (width - LEFT - RIGHT);
  const inside = (time) => clamp(x(time), LEFT, width - RIGHT);
  const box = (bar) => ({
    x: inside(bar.start),
    y: bar.track.top,
    width: Math.max(inside(bar.end) - inside(bar.start) - 0.6, 0.6),
    height: bar.track.height,
  });
  const [plot, focus] = [svg("g"), svg("g.te-focus")];

  function arrow(bar) {
    const { cause, track, end } = bar;
    if (!cause || cause.track === track || end > to) return null;
    const down = cause.track.top < track.top ? 1 : -1;
    const [start, tip] = [
      cause.track.top + cause.track.height / 2,
      track.top + (down > 0 ? 0 : track.height),
    ];
    const origin = isCausedEarlier(bar) ? inside(cause.end) : x(end);
    return svg(
      "g.te-arrow",
      svg("circle", { cx: origin, cy: start, r: 2 }),
      svg("path", {
        d: `M${origin} ${start}H${x(end)}M${x(end)} ${start}V${tip}l-2.5 ${-5 * down}h5l-2.5 ${5 * down}`,
      }),
    );
  }

  function axis() {
    const step = tickStep(to - from);
    /** @type {Maybe<SVGElement>[]} */
    const marks = [
      svg("text", { x: 0, y: 14 }, groups.length > 1 ? "cycles" : `${timelines[0].origin} cycles`),
    ];
    for (let time = Math.ceil(from / step) * step; time <= to; time += step)
      marks.push(
        svg("line.te-tick", { x1: x(time), x2: x(time), y1: 6, y2: height }),
        x(time) < width - 50 && svg("text", { x: x(time) + 3, y: 14 }, whole(time)),
      );
    return marks;
  }

  function name({ name: [owner, part], follows, top, height, cycles }) {
    const [y, room] = [top + height / 2 + 4, part ? (part.length > 4 ? 10 : 12) : 17];
    const text = owner.length > room ? `${owner.slice(0, room - 1)}…` : owner;
    return [
      !follows && svg("text.te-lane", { x: 0, y }, text),
      svg("text", { x: LEFT - 6, y, "text-anchor": "end" }, part),
      svg("rect.te-track", { x: LEFT, y: top, width: inside(cycles) - LEFT, height }),
    ];
  }

  function title({ title: text, cycles, heading }) {
    return [
      svg("text.te-origin", { x: 0, y: heading + 2 }, text[0].toUpperCase() + text.slice(1)),
      cycles < to &&
        cycles < total &&
        svg("text", { x: width - RIGHT, y: heading + 2, "text-anchor": "end" }, `ends at ${whole(cycles)}`),
    ];
  }

  // Bars too many to tell apart share a path, whose shade then says how much of the time they take.
  function crowd(bars) {
    const outline = (bar) =>
      `M${inside(bar.start).toFixed(2)} ${bar.track.top}H${inside(bar.end).toFixed(2)}v${bar.track.height}H${inside(bar.start).toFixed(2)}z`;
    return grouped(bars, (bar) => bar.look).map(([look, some]) => [
      look,
      svg(`path.te-span.te-crowd.${lookOf(look.kind)}`, { d: some.map(outline).join("") }),
    ]);
  }

  function draw() {
    const visible = all.filter(isVisible);
    const isAlone = (bar) => visible.length <= MOST_BARS || x(bar.end) - x(bar.start) > 4;
    const alone = visible.filter(isAlone);
    shown = /** @type {[Data, SVGElement][]} */ ([
      ...crowd(visible.filter((bar) => !isAlone(bar))),
      ...alone.map((bar) => [bar, svg(`rect.te-span.${lookOf(bar.kind)}`, box(bar))]),
    ]);
    const labels = alone.map((bar) => {
      const { x: left, y, width: room, height: tall } = box(bar);
      const text = room > 8 && captions(bar).find((each) => each.length * LETTER + 3 <= room);
      const kind = isWait(bar) || bar.kind === "full" ? "te-on-pale" : "te-on-bar";
      return text && svg(`text.${kind}`, { x: left + room / 2, y: y + tall / 2 + 3.5 }, text);
    });
    const waits = alone.filter((bar) => isWait(bar) && !isCausedEarlier(bar) && box(bar).width > 14);
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    fill(
      plot,
      axis(),
      groups.length > 1 && groups.map(title),
      rows.map(name),
      shown.map(([, shape]) => shape),
      waits.map(arrow),
      labels.filter(Boolean),
    );
    frame.style.cssText = `left: ${(100 * from) / total}%; width: ${(100 * (to - from)) / total}%`;
    mark(place);
    point(isVisible(current) ? current : null);
  }

  function point(bar) {
    current = bar;
    const lit = [bar, bar?.cause].filter(isVisible);
    fill(
      focus,
      lit.map((each) => svg("rect", box(each))),
      bar && arrow(bar),
    );
    onPoint(bar);
  }

  function under(event) {
    const { left, top, width: real } = picture.getBoundingClientRect();
    const [px, py] = [event.clientX - left, event.clientY - top].map((each) => (each * width) / real);
    const track = rows.find((row) => py >= row.top - 1 && py <= row.top + row.height + 1);
    const near = (slack) => track.bars.find((bar) => x(bar.start) - slack <= px && px <= x(bar.end) + slack);
    return (track && px >= LEFT && (near(0) ?? near(2))) || null;
  }

  function neighbour(key) {
    const nearest = (track, time) =>
      track?.bars.reduce((best, bar) => {
        const distance = (each) => Math.max(each.start - time, time - each.end);
        return distance(bar) < distance(best) ? bar : best;
      });
    const middle = (start, end) => (Math.max(start, from) + Math.min(end, to)) / 2;
    if (!current)
      return nearest(
        rows.find((row) => row.kind === "compute"),
        middle(from, to),
      );
    const { track, start, end } = current;
    const step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
    if (key === "ArrowLeft" || key === "ArrowRight") return track.bars[track.bars.indexOf(current) + step];
    return nearest(rows[rows.indexOf(track) + step], middle(start, end));
  }

  function onkeydown(event) {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key.startsWith("Arrow")) {
      const bar = neighbour(key) ?? current;
      if (!isVisible(bar)) centre((bar.start + bar.end) / 2);
      point(bar);
    } else if ("+=-".includes(key)) zoom(key === "-" ? 2 : 0.5);
    else if ((key === "Enter" || key === " ") && current) onPick(current);
    else return;
    event.preventDefault();
  }

  const picture = svg(
    "svg",
    {
      tabindex: 0,
      role: "application",
      "aria-label": "timeline",
      onkeydown,
      onpointermove: (event) => point(under(event)),
      onpointerleave: () => point(null),
      onclick: (event) => under(event) && onPick(under(event)),
    },
    plot,
    focus,
  );
  const centre = (time, span = to - from) => show([time - span / 2, time + span / 2]);
  const drag = (event) => {
    const { left, width: real } = overview.getBoundingClientRect();
    if (event.buttons) centre(((event.clientX - left) / real) * total);
  };
  const mmas = groups[0].own.filter((bar) => bar.kind === "mma");
  const frame = h("div.te-frame");
  const overview = h(
    "div.te-whole",
    {
      title: "When the tensor cores are busy. Drag to move the window",
      onpointerdown: (event) => {
        overview.setPointerCapture(event.pointerId);
        drag(event);
      },
      onpointermove: drag,
    },
    svg(
      "svg",
      { viewBox: `0 0 ${total} 1`, preserveAspectRatio: "none" },
      svg("path.te-bar-mma", {
        d: mmas.map((bar) => `M${bar.start} 0H${bar.end}v1H${bar.start}z`).join(""),
      }),
    ),
    frame,
  );
  const el = h("div.te-timeline", picture, h("div.te-beneath", h("span", "overview"), overview));
  const show = ([start, end]) => {
    const span = clamp(end - start, SHORTEST, total);
    from = clamp(start, 0, total - span);
    to = from + span;
    draw();
    onWindow([from, to]);
  };
  const zoom = (factor) =>
    centre(current ? (current.start + current.end) / 2 : (from + to) / 2, (to - from) * factor);
  const mark = (chosen) => {
    place = chosen;
    const isLit = shown.map(([bar, shape]) => shape.classList.toggle("te-on", bar.places.includes(place)));
    el.classList.toggle("te-dimmed", isLit.includes(true));
  };
  new ResizeObserver(() => {
    if (el.clientWidth && el.clientWidth !== width) {
      width = el.clientWidth;
      requestAnimationFrame(draw);
    }
  }).observe(el);
  return Object.assign(el, { show, zoom, mark });
}
