// A trace's recorded blocks, one at a time, and a chart of every block on its SM. See trace.py for the data.

import { readout } from "../../../static/controls.js";
import { caption, fill, h, svg } from "../../../static/dom.js";
import { count } from "../../../static/numbers.js";
import { ringsText } from "./block.js";
import { duration, grouped, menu, whenReady, whole } from "./parts.js";
import { tickStep } from "./timeline.js";

const [LEFT, RIGHT, TOP, TALLEST] = [124, 4, 18, 200];
const time = (nanoseconds) => duration(nanoseconds / 1e9);

function chart({ sms, end, run, launches, bars, recorded }, onPick) {
  const row = Math.min(12, TALLEST / sms.length);
  const height = TOP + row * sms.length + 2;
  const hint = run > 1 ? `A bar is up to ${run} of an SM's blocks.` : "A bar is a block.";
  const line = readout(`${hint} A click on an orange one shows its timeline.`);
  let width = 860;
  const x = (at) => LEFT + (at / Math.max(end, 1)) * (width - LEFT - RIGHT);
  const outline = ([sm, start, length]) =>
    `M${x(start).toFixed(1)} ${TOP + sm * row}h${Math.max(x(start + length) - x(start) - 0.7, 0.5).toFixed(1)}v${row - (row > 3 ? 1 : 0)}H${x(start).toFixed(1)}z`;
  const focus = svg("path.te-sm-focus");

  function under(event) {
    const { left, top } = picture.getBoundingClientRect();
    const [px, sm] = [event.clientX - left, (event.clientY - top - TOP) / row - 0.5];
    const near = (slack) => (bar) =>
      Math.abs(bar[0] - sm) <= slack && x(bar[1]) <= px && px <= x(bar[1] + bar[2]) + 1;
    return recorded.find(near(Math.max(0.5, 2 / row))) ?? bars.find(near(0.5));
  }

  function point(bar) {
    focus.setAttribute("d", bar ? outline(bar) : "");
    if (!bar) return line.set();
    const [sm, start, length, launch, block, blocks] = bar;
    line.set(
      launches.length > 1 && launches[launch].name,
      ["SM", sms[sm]],
      blocks > 1 ? `${count(blocks, "block")}, from block ${whole(block)}` : ["block", whole(block)],
      ["starts at", time(start)],
      ["takes", time(length)],
    );
  }

  function draw() {
    const step = tickStep(Math.max(end, 6));
    const ticks = Array.from({ length: Math.floor(end / step) + 1 }, (_, k) => k * step);
    // Neighbours on an SM take turns at two shades.
    const turns = new Map();
    const shades = grouped(bars, ([sm]) => turns.set(sm, !turns.get(sm)).get(sm));
    const label = (k) =>
      svg(
        "text",
        { x: LEFT - 6, y: TOP + (k + 0.5) * row + (k ? 0 : 5), "text-anchor": "end" },
        `SM ${sms[k]}`,
      );
    fill(
      picture,
      svg("rect.te-track", { x: LEFT, y: TOP, width: width - LEFT - RIGHT, height: height - TOP - 2 }),
      svg("text", { x: 0, y: 14 }, "time"),
      ticks.map((at) => [
        svg("line.te-tick", { x1: x(at), x2: x(at), y1: 6, y2: height }),
        x(at) < width - 50 && svg("text", { x: x(at) + 3, y: 14 }, at ? time(at) : "0"),
      ]),
      [...new Set([0, sms.length - 1])].map(label),
      shades.map(([isOdd, some]) =>
        svg(isOdd ? "path.te-sm-odd" : "path.te-sm-even", { d: some.map(outline).join("") }),
      ),
      svg("path.te-sm-recorded", { d: recorded.map(outline).join("") }),
      focus,
    );
  }

  const picture = svg("svg", {
    role: "img",
    "aria-label": "blocks by SM",
    height,
    onpointermove: (event) => point(under(event)),
    onpointerleave: () => point(null),
    onclick: (event) => recorded.includes(under(event)) && onPick(recorded.indexOf(under(event))),
  });
  const el = h("div.te-timeline", picture);
  new ResizeObserver(() => {
    width = el.clientWidth || width;
    draw();
  }).observe(el);
  return h(
    "div.te-stack",
    h(
      "div",
      caption("Every block on its SM", "a gap is an idle SM"),
      launches.map(({ text }) => h("div", text)),
    ),
    el,
    line,
  );
}

/**
 * `drawBlock(part, block)` gives the view of a recorded block. `memory.block` outlives this one.
 * @param {KernelReport} report
 * @param {Data} trace
 * @param {Data} memory
 * @param {(part: Data, block: Data) => unknown} drawBlock
 */
export function tracedView(report, { blocks }, memory, drawBlock) {
  const [rings, body, sms] = [h("span.te-note"), h("div"), h("div")];
  const hasMany = blocks.some(({ launch }) => launch > 0);
  const text = ({ launch, name, block, sm }) =>
    `${whole(block)}${hasMany ? ` of ${name} (launch ${launch})` : ""}, on SM ${sm}`;
  const chooser = menu(
    "block",
    blocks.map((each, k) => [k, text(each)]),
    0,
    show,
    h("b", "Block"),
  );

  function show(k) {
    memory.block = k;
    chooser.set(k);
    body.style.minHeight = `${body.offsetHeight}px`;
    whenReady(body, report.get(`block/${k}`), (part) => {
      fill(rings, ringsText(part.timelines[0]));
      return drawBlock(part, blocks[k]);
    });
  }

  if (blocks.length) show(memory.block < blocks.length ? memory.block : 0);
  whenReady(sms, report.get("sms"), (part) => chart(part, show));
  return [blocks.length > 0 && h("div.te-stack", h("div.te-toolbar.te-chooser", chooser, rings), body), sms];
}
