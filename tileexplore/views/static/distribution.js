// A tile coloured by who holds it, with its threads, one thread's registers and the R/H/P/Y graph.

import { choice, key, legend, readout, scale, toolbar } from "./controls.js";
import { caption, fill, h, mathml, title } from "./dom.js";
import { graph } from "./graph.js";
import { grid } from "./grid.js";
import { count, range, tuple } from "./numbers.js";
import { ownership } from "./ownership.js";
import { plane } from "./plane.js";

const MOST_DRAWN = 4096; // threads or registers

export const draw = (root, data) => drawDistribution(root, data);

/**
 * `data` is from distribution_data. The callbacks get { element, thread, threads, warp, lane, register } or
 * null; `element` and `register` are null where only a thread is chosen.
 * Returns { select }, which takes { element }, { thread }, { thread, register } or null, and calls nobody back.
 * @param {HTMLElement} root
 * @param {Data} data
 * @param {PictureEvents} [events]
 */
export function drawDistribution(root, data, { onSelect, onHover, memory = {} } = {}) {
  const who = ownership(data);
  const warps = who.threads / who.lanes;
  const sheet = plane({
    lengths: data.shape,
    names: data.names,
    limit: data.limit,
    folds: true,
    memory,
    onChange: (reshaped) => (reshaped ? build() : repaint()),
  });
  const modes = {
    warp: [warps, (thread) => Math.floor(thread / who.lanes)],
    lane: [who.lanes, (thread) => thread % who.lanes],
    register: [who.registers, (_, register) => register],
    vector: [who.vectors, (_, register) => who.vectorOf(register)],
  };
  const colors = Object.keys(modes).filter((name) => name !== "warp" || warps > 1);
  let mode = colors.includes(memory.color) ? memory.color : data.color;
  /** @type {Data} */
  let picked = null;
  /** @type {Data} */
  let hovered = null;
  /** @type {number | null} */
  let firstTwin = null;
  /** @type {Grid} */
  let tile;
  const color = (theme, thread, register) => theme.category(modes[mode][1](thread, register), modes[mode][0]);
  const byThread = () => mode === "warp" || mode === "lane";

  function resolve(wanted) {
    let { element = null, thread = null, register = null } = wanted ?? {};
    if (element) {
      const holder = element.length === data.shape.length && who.holder(element);
      if (!holder) return null;
      register = holder.register;
      if (thread === null || thread >= who.threads || who.first(thread) !== holder.thread)
        thread = holder.thread;
    } else if (thread === null || thread >= who.threads) return null;
    else if (register !== null) element = who.element(thread, register);
    const [warp, lane] = [Math.floor(thread / who.lanes), thread % who.lanes];
    return { element, thread, threads: element ? who.twins(thread) : [thread], warp, lane, register };
  }
  function select(wanted) {
    picked = resolve(wanted);
    if (picked && sheet.reveal(picked.element ?? who.element(picked.thread, 0))) hovered = null;
    repaint();
  }
  const pick = (toWanted) => (at) => {
    const next = resolve(at && toWanted(...at));
    select(JSON.stringify(next) === JSON.stringify(picked) ? null : next);
    memory.picked = picked && { element: picked.element, thread: picked.thread };
    onSelect?.(picked);
  };
  const hover = (toWanted) => (at) => {
    hovered = resolve(at && toWanted(...at));
    refresh();
    onHover?.(hovered);
  };
  const events = (toWanted) => ({ onHover: hover(toWanted), onPick: pick(toWanted) });
  const focus = () => hovered ?? picked;

  const labelChars = 1 + `${Math.max(who.threads, who.registers) - 1}`.length;
  function tileGrid() {
    return grid({
      ...sheet.gridOptions(),
      ...events((r, c) => ({ element: sheet.index(r, c), thread: sheet.index(r, c) && picked?.thread })),
      name: "tile",
      chars: labelChars,
      lines: 2,
      cell(r, c, theme, labelled) {
        const index = sheet.index(r, c);
        const holder = index && who.holder(index);
        if (!holder) return index && { fill: theme.panel, hatch: true };
        const mine = picked && holder.thread === firstTwin;
        const thread = mine ? picked.thread : holder.thread;
        const faint = picked && !mine;
        const full = color(theme, thread, holder.register);
        const group =
          mode === "vector" ? holder.thread * who.vectors + who.vectorOf(holder.register) : holder.thread;
        const block = labelled && `T${thread}`;
        const text = labelled && [`T${thread}`, `r${holder.register}`];
        return {
          fill: faint ? theme.fade(full) : full,
          faint,
          group,
          corner: who.copies > 1 && !faint,
          text,
          block,
        };
      },
      overlay(pen) {
        if (!focus() || who.registers > MOST_DRAWN) return;
        const held = range(who.registers)
          .map((register) => sheet.cell(who.element(focus().thread, register)))
          .filter((at) => at !== null);
        if (!picked) pen.veil(held);
        pen.outline(held, pen.width < 8 ? 1 : 1.5);
        const at = focus().element && sheet.cell(focus().element);
        if (at) pen.spot(at);
      },
    });
  }

  const threads =
    who.threads <= MOST_DRAWN &&
    grid({
      ...events((r, c) => ({ thread: r * who.lanes + c })),
      name: "threads",
      rows: warps,
      cols: who.lanes,
      chars: 0,
      cellSize: [26, warps > 8 ? 8 : 14],
      rowLabel: (r) => (warps > 1 ? `warp ${r}` : "lane"),
      cell(r, c, theme) {
        const full = byThread() ? color(theme, r * who.lanes + c) : theme.line;
        return { fill: picked && !picked.threads.includes(r * who.lanes + c) ? theme.fade(full) : full };
      },
      overlay: (pen) =>
        pen.boxes((focus()?.threads ?? []).map((t) => [Math.floor(t / who.lanes), t % who.lanes])),
    });

  const shownThread = () => (focus() ?? { thread: 0 }).thread;
  const valueIn = (thread, register) =>
    thread === data.held?.thread ? data.held.values[register] : undefined;
  const indexChars = Math.max(
    data.shape.map((n) => n - 1).join(",").length,
    ...new Set(data.held?.values.map((v) => v.length)),
  );
  const perRow = Math.min(who.registers, who.registers > 256 ? 32 : who.registers > 64 ? 16 : 8);
  const registerCaption = h("div");
  const registers =
    who.registers <= MOST_DRAWN &&
    grid({
      ...events(
        (r, c) =>
          (r * perRow + c < who.registers && { thread: picked?.thread ?? 0, register: r * perRow + c }) ||
          null,
      ),
      name: "registers",
      rows: Math.ceil(who.registers / perRow),
      cols: perRow,
      chars: indexChars,
      lines: data.held ? 2 : 1,
      cellSize: [Math.max(40, 7 * indexChars + 10), data.held ? 32 : 22],
      maxHeight: who.registers > 64 ? 200 : 260,
      rowLabel: (r) => `r${r * perRow}`,
      colLabel: (c) => `+${c}`,
      cell(r, c, theme) {
        const [thread, register] = [shownThread(), r * perRow + c];
        if (register >= who.registers) return null;
        const text = [valueIn(thread, register), who.element(thread, register).join(",")].filter(Boolean);
        return {
          fill: color(theme, thread, register),
          group: who.vectorOf(register),
          text,
          block: who.vectors < who.registers && text.at(-1),
        };
      },
      overlay(pen) {
        const register = focus()?.register ?? null;
        if (register !== null) pen.boxes([[Math.floor(register / perRow), register % perRow]]);
      },
    });

  const factors = graph({
    ...data.graph,
    name: "How threads and registers map to the tile",
    anchor: 1,
    keepOrder: true,
    spacing: 30,
  });
  const line = readout("Point at an element to see who holds it. Click an element or a thread to keep it.");
  line.classList.add("te-steady");
  const [controls, tileBox, tileCaption, keys] = [toolbar(), h("div"), h("div"), legend()];

  function refresh() {
    const { element, thread, threads: owners, register = null } = focus() ?? {};
    const values = {};
    if (focus()) for (const [k, value] of who.p(thread).entries()) values[`p${k}`] = value;
    if (element) for (const [k, value] of who.y(register).entries()) values[`y${k}`] = value;
    for (const [k, value] of element?.entries() ?? []) values[`x${k}`] = value;
    for (const [k, f] of data.factors.entries())
      if (element || (focus() && f.thread)) values[`f${k}`] = who.digit(f, thread, register);
    factors.show(values);
    const others = owners?.filter((t) => t !== thread) ?? [];
    line.set(
      element && ["element", tuple(element)],
      focus() && ["thread", thread],
      ...(focus() ? who.describe(thread) : []),
      element && ["register", register],
      element && data.ys.length > 0 && ["y", tuple(who.y(register))],
      element && valueIn(thread, register) && ["value", valueIn(thread, register)],
      others.length > 0 && [
        "also in threads",
        others.slice(0, 8).join(", ") + (others.length > 8 ? `, … (${owners.length} in all)` : ""),
      ],
      focus() && !element && `holds ${count(who.registers, "element")}`,
    );
    fill(
      registerCaption,
      registers &&
        caption(
          `Thread ${shownThread()}`,
          valueIn(shownThread(), 0) ? "each register's value and element" : "each register's element",
        ),
    );
    tile.refresh();
    if (threads) threads.refresh();
    if (registers) registers.repaint();
  }

  function repaint() {
    firstTwin = picked && who.first(picked.thread);
    fill(
      tileCaption,
      caption(
        "Tile",
        sheet.isPartial()
          ? `showing ${sheet.extent()} of ${data.shape.join("×")}`
          : "T is the thread, r its register",
      ),
    );
    fill(
      keys,
      scale(mode, modes[mode][0]),
      mode === "vector" && data.vectorNote,
      who.copies > 1 && key("dot", `held by ${who.copies} threads; the lowest is named`),
      data.holes && key("hatch", "held by no thread"),
      key("outline", "one thread's elements"),
    );
    tile.repaint();
    if (threads) threads.repaint();
    refresh();
  }

  function build() {
    fill(
      controls,
      choice("colour by", colors, mode, (name) => {
        mode = memory.color = name;
        repaint();
      }),
      sheet.controls(),
    );
    tile = tileGrid();
    fill(tileBox, tile);
    repaint();
  }

  const formulas = h("div.te-formulas", data.formulas.map(mathml));
  fill(
    root,
    h(
      "div.te-stack",
      data.title && title(data.title, data.detail),
      controls,
      line,
      h(
        "div.te-row",
        h("div.te-stack.te-wide", h("div", tileCaption, tileBox), keys),
        h(
          "div.te-stack.te-narrow",
          h("div", caption("Factors", "name, ×length and value"), factors),
          h("div", registerCaption, registers),
        ),
      ),
      threads && h("div", caption("Threads", "pick one to see its elements"), threads),
      formulas,
    ),
  );
  build();
  const wanted = "picked" in memory ? memory.picked : data.selected;
  if (wanted) select(wanted);
  return { select };
}
