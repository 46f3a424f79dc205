// The Registers tab: what a thread holds after each step of the program, against its limit.

import { choice, readout } from "../../../static/controls.js";
import { caption, h, svg } from "../../../static/dom.js";
import { count } from "../../../static/numbers.js";
import { empty, lineNumber, lineOf, table, whenReady } from "../parts/parts.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [860, 210, 34, 96, 10, 24];
const [ALLOCATED, PREDICTED] = ["from the SASS", "predicted"];
const colorOf = (each, k) => (each.tiles.length || each.type ? `var(--te-c${k % 7})` : "var(--te-c7)");

// Neighbouring steps of one source line, as { place, first, length }.
function lineRuns(steps) {
  const runs = [];
  for (const [
    k,
    {
      places: [place],
    },
  ] of steps.entries())
    if (k && runs.at(-1).place === place) runs.at(-1).length++;
    else runs.push({ place, first: k, length: 1 });
  return runs;
}

function chart(role, reported, allocator, onHover, onPick) {
  // A limit that is far off is left out, or the tiles would be slivers.
  const most = Math.max(role.peak, reported ?? 0, 4);
  const top = (role.limit > 3 * most ? 1.3 * most : Math.max(role.limit, most)) * 1.04;
  const step = (WIDTH - LEFT - RIGHT) / role.steps.length;
  const x = (k) => LEFT + k * step;
  const y = (registers) => HEIGHT - BOTTOM - (registers / top) * (HEIGHT - TOP - BOTTOM);
  const below = role.steps.map(() => 0);
  // What is always there lies at the bottom, so that the bands above it stay level.
  const layers = [...role.ranges.entries()].sort(
    ([, a], [, b]) => b.held.filter(Boolean).length - a.held.filter(Boolean).length,
  );
  const bands = layers.map(([k, each]) => {
    const d = each.held
      .map((held, s) => (held ? `M${x(s)} ${y(below[s])}h${step}V${y(below[s] + held)}h${-step}z` : ""))
      .join("");
    for (const [s, held] of each.held.entries()) below[s] += held;
    return svg("path", { d, fill: colorOf(each, k), "shape-rendering": "crispEdges" });
  });
  const rule = (registers, kind, text, shift = 0) => [
    svg(`line.${kind}`, { x1: LEFT, x2: WIDTH - RIGHT + 4, y1: y(registers), y2: y(registers) }),
    svg(`text.${kind}`, { x: WIDTH - RIGHT + 8, y: y(registers) + 4 + shift }, text),
  ];
  const ticks = [0, 1, 2, 3, 4]
    .map((k) => k * 2 ** Math.ceil(Math.log2(top / 4.5)))
    .filter((value) => value <= top);
  const runs = lineRuns(role.steps);
  const lights = runs.map((run) =>
    svg("rect.te-run", { x: x(run.first), width: run.length * step, y: TOP, height: HEIGHT - TOP - 4 }),
  );
  const under = (event) => {
    const box = el.getBoundingClientRect();
    const k = Math.floor((((event.clientX - box.left) / box.width) * WIDTH - LEFT) / step);
    return k in role.steps ? k : null;
  };
  const el = svg(
    "svg.te-chart",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": `registers of the ${role.name} warps`,
      onpointermove: (event) => onHover(under(event)),
      onpointerleave: () => onHover(null),
      onclick: (event) => under(event) !== null && onPick(under(event)),
    },
    lights,
    ticks.map((value) => [
      svg("line.te-tick", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, `${value}`),
    ]),
    bands,
    runs.map((run) => [
      svg("line.te-tick", { x1: x(run.first), x2: x(run.first), y1: y(0), y2: y(0) + 16 }),
      run.length * step > 16 &&
        svg(
          "text",
          { x: x(run.first + run.length / 2), y: HEIGHT - 9, "text-anchor": "middle" },
          lineNumber(run.place),
          run.place && svg("title", `line ${lineOf(run.place)}`),
        ),
    ]),
    svg("text", { x: WIDTH - RIGHT + 8, y: HEIGHT - 9 }, "source line"),
    role.limit <= top && rule(role.limit, "te-limit", `limit ${role.limit}`),
    reported != null &&
      rule(
        reported,
        "te-reported",
        `${allocator} ${reported}`,
        Math.max(0, 13 - (y(reported) - y(role.limit))),
      ),
  );
  const mark = (place) => {
    for (const [k, run] of runs.entries())
      lights[k].classList.toggle("te-on", role.steps[run.first].places.includes(place));
  };
  return Object.assign(el, { mark });
}

// A live range as a strip, on the chart's own scale of steps.
const lifetime = (each, k) =>
  svg(
    "svg.te-life",
    { viewBox: `0 0 ${each.held.length} 1`, preserveAspectRatio: "none" },
    svg("path", {
      d: each.held.map((held, s) => (held ? `M${s} 0h1v1h-1z` : "")).join(""),
      fill: colorOf(each, k),
    }),
  );

/** @param {App} app */
function roleView(app, role, title, reported) {
  const line = readout("Point at the chart to see what is live. Click it to select that source line.");
  const hover = (k) => {
    const live = k === null ? [] : role.ranges.filter((each) => each.held[k]);
    line.set(
      ...(k === null
        ? []
        : [
            ["line", lineOf(role.steps[k].places[0]) ?? "–"],
            ["after", role.steps[k].op],
            ["in all", live.reduce((sum, each) => sum + each.held[k], 0)],
            ...live.map((each) => [each.name, each.held[k]]),
          ]),
    );
  };
  const picture = chart(role, reported, app.summary.chip.allocator, hover, (k) =>
    app.select({ place: role.steps[k].places[0] }),
  );
  const list = table(
    `live ranges of the ${role.name} warps`,
    [
      [
        role.byLine ? "written on" : "tile",
        (each) =>
          h(
            "span.te-key",
            h("i", { style: `background: ${colorOf(each, role.ranges.indexOf(each))}` }),
            h("span.te-plain", each.name),
          ),
      ],
      [role.byLine ? "source" : "type", (each) => each.type, "short"],
      ["at the peak", (each) => `${each.held[role.peakStep]}`, "number"],
      ["at most", (each) => `${each.held.reduce((a, b) => Math.max(a, b))}`, "number"],
      ["live range", (each) => lifetime(each, role.ranges.indexOf(each)), "range"],
    ],
    role.ranges,
    (each) => app.select({ place: each.places[0], tile: each.tiles[0] }),
  );
  const peak = [
    h(role.peak > role.limit ? "b.te-bad" : "b", count(role.peak, "register")),
    ` are ${role.fromSass ? "live" : "needed"} at the peak, on line ${lineOf(role.steps[role.peakStep].places[0]) ?? "?"} (${role.fromSass ? "from the live ranges of the SASS" : "predicted"}). The limit is ${role.limit}, ${role.why}.`,
  ];
  const el = h(
    "div.te-stack",
    h("div", caption(title, count(role.warps, "warp")), h("div", peak)),
    picture,
    line,
    list,
  );
  const follow = () => {
    const { place, tile } = app.selection;
    picture.mark(place);
    list.mark(
      role.ranges.find((each) => each.tiles.includes(tile)),
      (each) => each.places.includes(place),
    );
  };
  follow();
  return Object.assign(el, { follow });
}

/** @type {Tab} */
export function registersTab(root, app) {
  let views = [];
  const show = (machine, allocation = null, source = ALLOCATED) =>
    whenReady(root, app.report.get("registers"), ({ functions }) => {
      views = [];
      const { allocator } = app.summary.chip;
      const sections = functions.map(({ name, estimate, trades, roles: predicted }) => {
        const roles = allocation && source === ALLOCATED ? [allocation[name]] : predicted;
        const reported = machine?.spills
          ? machine.occupancy.find((each) => each.name === name).registers
          : null;
        const { vgprs, agprs, sgprs, waves_per_simd } =
          machine?.occupancy?.find((each) => each.name === name)?.details ?? {};
        const spilled = machine?.spills?.[name];
        const title = (role) =>
          `${role.name[0].toUpperCase()}${role.name.slice(1)} warps${functions.length > 1 ? ` of ${name}` : ""}`;
        const made = roles.map((role, k) => roleView(app, role, title(role), trades || k ? null : reported));
        views.push(...made);
        const [{ peak, limit }] = predicted;
        const isShort = !trades && peak > estimate && peak > limit;
        const verdict = [
          estimate !== null &&
            (isShort
              ? `Predicted: a thread needs about ${peak} registers and gets ${estimate}, so the rest spill`
              : `Predicted ${estimate} registers a thread`),
          reported !== null &&
            `${estimate === null ? "" : "; "}${allocator} reports ${reported}, and ${spilled ? `spills ${count(spilled, "byte")}` : "no spill"}`,
          ".",
          trades
            ? " That is what each thread starts with: setmaxnreg then moves registers from the producer to the consumers."
            : allocator === "IGC"
              ? " A kernel gets 128, or 256 if it would spill in those, however few it uses."
              : roles === predicted &&
                estimate > peak &&
                ` Where there is room, ${allocator} takes more than the peak, to hide latency.`,
          allocator !== "ptxas" && " The estimate is fitted to NVIDIA's ptxas, and unfitted to this chip.",
        ];
        // A producer holds next to nothing, so it opens only if asked.
        return h(
          "div.te-stack",
          vgprs !== undefined &&
            h(
              "div",
              h("b", `${vgprs} VGPRs, ${agprs} AGPRs, ${sgprs} SGPRs`),
              `, and ${count(waves_per_simd, "wave")} on each SIMD (${allocator}).`,
            ),
          h("div.te-note", verdict),
          made.map((view, k) =>
            k
              ? h(
                  "details",
                  { open: roles[k].peak > roles[k].limit && "" },
                  h("summary", `${title(roles[k])}: ${roles[k].peak} of ${roles[k].limit} registers`),
                  view,
                )
              : view,
          ),
        );
      });
      if (!sections.length) return empty("This kernel launches nothing.");
      const pick = (chosen) => show(machine, allocation, chosen);
      const sources = allocation && choice("live ranges", [ALLOCATED, PREDICTED], source, pick);
      return h("div.te-stack", sources, sections);
    });
  show(null);
  app.machine.then(async (machine) => {
    show(machine);
    if (!machine.spills || !app.summary.parts.includes("allocation")) return;
    const { report } = app;
    const { functions } = await report.get("allocation");
    if (functions && report === app.report) show(machine, functions);
  });
  return () => {
    for (const view of views) view.follow();
  };
}
