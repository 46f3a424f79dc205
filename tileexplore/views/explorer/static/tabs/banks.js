// The Banks tab: one warp's instruction on the banks, phase by phase, with the elements and the code behind it.

import { key, legend, readout, slider, toolbar } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { count, range, tuple } from "../../../static/numbers.js";
import { code, rowsOf } from "../parts/code.js";
import { bankPicture, elementPicture } from "../parts/lanes.js";
import { button, chosen, empty, lineOf, table, whenReady, whole } from "../parts/parts.js";
import { listingOf, waitingFor } from "./ir.js";

// The lanes of one instruction, unpacked from access_data in banks.py.
function instruction(data, warp, step) {
  const [pattern, base, ...corner] = data.instructions[warp][step];
  const { phases, lanes } = data.patterns[pattern];
  const unpack = ([lane, phase, wavefront, bank, address, ...element]) => ({
    lane,
    phase,
    wavefront,
    bank,
    address: base + address,
    element: element.map((x, k) => x + corner[k]),
  });
  return { phases, lanes: lanes.map(unpack) };
}

const covers = (data, { element: first }, element) =>
  first.every((x, k) => element[k] >= x && element[k] < x + (k === data.along ? data.vector : 1));
const span = (low, length) => (length > 1 ? `${low}–${low + length - 1}` : `${low}`);

/** @param {App} app */
function machineCode(app, access, stage) {
  const el = h("div.te-sass");
  whenReady(
    el,
    app.machine.then(() => listingOf(app.report, stage)),
    (part) => {
      const rows = rowsOf(part).filter(
        (row) => row.places[0] === access.places[0] && row.text.includes(` ${access.opcodes[stage]}`),
      );
      const open = () => {
        app.select({ ...app.selection, place: access.places[0] });
        app.openListing(stage);
      };
      return rows.length
        ? code(
            `its ${stage}`,
            rows.map((row) => ({ ...row, text: row.text.replace(/^\s*\/\*\w+\*\/\s*/, "") })),
            "sass",
            open,
          )
        : empty(`${app.summary.chip.allocator} ties no ${access.opcodes[stage]} to this line.`);
    },
    waitingFor(stage),
  );
  return el;
}

/** @param {App} app */
function accessView(app, access, data) {
  let [warp, step] = data.worst;
  /** @type {Data} */
  let now = null;
  /** @type {Data} */
  let hovered = null;
  /** @type {ReturnType<typeof bankPicture>} */
  let banks;
  /** @type {Grid | null} */
  let elements = null;
  const hasElements = data.shape.length > 0; // a kernel from elsewhere may give addresses alone
  const width = Math.ceil(data.bytes / data.banks.word);
  const stage = app.summary.stages.find((each) => each in access.opcodes);
  const [bankBox, elementBox, verdict] = [h("div"), h("div"), h("span.te-matches")];
  const sharing = h("span.te-note", "+ lanes share the word");
  const line = readout("Point at a lane to see its address. Click it to follow it into the other views.");
  const sameBuffer = () => app.selection.element && app.selection.tile === access.tile;
  const picked = () =>
    now.lanes.find((lane) => warp * data.lanes + lane.lane === app.selection.thread) ??
    (sameBuffer() && now.lanes.find((lane) => covers(data, lane, app.selection.element)));
  const focus = () => hovered ?? (picked() || null);
  const hover = (lane) => {
    hovered = lane;
    refresh();
  };
  const pick = (lane) =>
    app.select({
      place: access.places[0],
      access: access.id,
      tile: access.tile,
      element: hasElements ? lane.element : undefined,
      shape: data.shape,
      thread: warp * data.lanes + lane.lane,
      bank: lane.bank,
    });
  function refresh() {
    const lane = focus();
    const rivals = lane
      ? now.lanes.filter(
          (other) =>
            other.phase === lane.phase && other.bank === lane.bank && other.wavefront !== lane.wavefront,
        )
      : [];
    line.set(
      ...(lane
        ? [
            ["lane", lane.lane],
            ["thread", warp * data.lanes + lane.lane],
            hasElements && ["element", tuple(lane.element)],
            ["byte", lane.address],
            [width > 1 ? "banks" : "bank", span(lane.bank, width)],
            rivals.length > 0 && [
              "collides with",
              rivals
                .slice(0, 8)
                .map((other) => other.lane)
                .join(", ") + (rivals.length > 8 ? ", …" : ""),
            ],
          ]
        : []),
    );
    banks.mark(lane, lane?.bank ?? app.selection.bank);
    elements?.refresh();
  }
  function build() {
    now = instruction(data, warp, step);
    const [cost, ideal] = [now.phases.reduce((a, b) => a + b, 0), now.phases.filter(Boolean).length];
    fill(
      verdict,
      h(cost > ideal ? "b.te-bad" : "b.te-good", count(cost, "wavefront")),
      cost > ideal ? `where ${ideal} would do` : "which is the fewest possible",
    );
    banks = bankPicture(now, data.banks, width, hover, pick);
    elements = hasElements && now.lanes.length ? elementPicture(data, now.lanes, focus, hover, pick) : null;
    fill(bankBox, banks);
    fill(elementBox, elements);
    sharing.hidden = !banks.textContent.includes("+");
    hovered = null;
    refresh();
  }
  const steps = data.instructions[0].length;
  const warps = slider("warp", data.instructions.length, warp, (k) => {
    warp = k;
    build();
  });
  const stepper = slider("instruction", steps, step, (k) => {
    step = k;
    build();
  });
  const el = h(
    "div.te-stack",
    toolbar(data.instructions.length > 1 && warps, steps > 1 && stepper, verdict),
    h(
      "div.te-row",
      h(
        "div.te-stack.te-wide",
        bankBox,
        legend(
          key("var(--te-c0)", "first wavefront of its phase"),
          key("var(--te-c1)", "waits for the lanes above it"),
          sharing,
        ),
      ),
      h(
        "div.te-stack.te-narrow",
        hasElements &&
          h("div", caption(`Elements of ${access.name}`, "that these lanes point at"), elementBox),
        stage &&
          h(
            "div",
            caption(stage, `every such ${access.kind} of line ${lineOf(access.places[0])}`),
            machineCode(app, access, stage),
          ),
      ),
    ),
    line,
  );
  // Goes to the instruction that holds the selected element, or else to the selected thread's warp.
  const follow = () => {
    const { element, thread } = app.selection;
    const own = thread == null ? null : Math.floor(thread / data.lanes);
    /** @param {number[]} at */
    const holds = ([w, s]) =>
      (own === null || w === own) &&
      instruction(data, w, s).lanes.some((lane) => covers(data, lane, element));
    const all = () => range(data.instructions.length).flatMap((w) => range(steps).map((s) => [w, s]));
    const next = (sameBuffer() && [[warp, step], ...all()].find(holds)) || [
      own !== null && own < data.instructions.length ? own : warp,
      step,
    ];
    if (now && `${next}` === `${[warp, step]}`) return refresh();
    [warp, step] = next;
    warps.set(warp);
    stepper.set(step);
    build();
  };
  follow();
  return Object.assign(el, { follow });
}

/**
 * One line on why nothing is measured; or a button that measures; or what Nsight Compute counted.
 * @param {App} app
 */
function measuring(app) {
  const el = h("div.te-note");
  const show = ({ device, lines }) =>
    h(
      "div.te-stack",
      `Measured by Nsight Compute on the ${device}.`,
      table(
        "measured wavefronts",
        [
          ["line", (each) => lineOf(each.places[0]), "number"],
          ["access", (each) => each.kind],
          ["measured", (each) => whole(each.measured), "number"],
          ["predicted", (each) => whole(each.predicted), "number"],
        ],
        lines,
      ),
    );
  const measure = () => whenReady(el, app.report.get("measured"), show, "Nsight Compute is running…");
  app.report.get("profiler").then(({ why, error }) => {
    if (app.report.has("measured")) measure();
    else
      fill(
        el,
        why ??
          (error || !app.live
            ? "Wavefronts are predicted, not measured."
            : button("Measure with Nsight Compute", measure)),
      );
  });
  return el;
}

/** @type {Tab} */
export function banksTab(root, app) {
  let follow = () => {};
  whenReady(root, app.report.get("banks"), ({ accesses }) => {
    if (!accesses.length)
      return empty(
        "No lane of this kernel reads or writes shared memory." +
          (app.summary.stages.includes("SASS")
            ? " TMA and wgmma reach it without lanes, and do not conflict."
            : ""),
      );
    const box = h("div");
    /** @type {Data} */
    let shown = null;
    /** @type {ReturnType<typeof accessView> | null} */
    let view = null;
    const list = table(
      "shared accesses",
      [
        ["line", (access) => lineOf(access.places[0]), "number"],
        ["tile", (access) => access.name, "name"],
        ["access", (access) => access.kind],
        ["instruction", (access) => access.instruction, "name"],
        ["wavefronts, in all blocks", (access) => whole(access.wavefronts), "number"],
        ["ideal", (access) => whole(access.ideal), "number"],
        [
          "conflict",
          (access) => (access.ways > 1 ? h("span.te-bad", `${access.ways}-way`) : h("span.te-good", "none")),
        ],
      ],
      accesses,
      (access) => {
        open(access);
        app.select({ place: access.places[0], access: access.id, tile: access.tile });
      },
    );
    function open(access) {
      if (access === shown) return view?.follow();
      [shown, view] = [access, null];
      whenReady(box, app.report.get(`access/${accesses.indexOf(access)}`), (data) => {
        view = accessView(app, access, data);
        return view;
      });
    }
    const worstFirst = [...accesses].sort((a, b) => b.ways - a.ways);
    follow = () => {
      const { access: id, tile, place } = app.selection;
      open(
        chosen(
          worstFirst,
          app.selection,
          (access) => (id ? access.id === id : tile != null && access.tile === tile),
          shown,
        ),
      );
      list.mark(shown, (access) => access.places.includes(place));
    };
    follow();
    return h("div.te-stack", list, box, measuring(app));
  });
  return () => follow();
}
