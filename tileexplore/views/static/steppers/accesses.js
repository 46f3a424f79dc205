// The accesses of a window, or the calls of a sweep, in order: across the tile on the left, and within one
// thread on the right. A window lies on its tensor, and can be moved.

import { choice, key, legend, readout, scale, slider, toolbar } from "../controls.js";
import { caption, fill, h, title } from "../dom.js";
import { grid } from "../grid.js";
import { clamp, digits, expand, position, product, range, tuple } from "../numbers.js";
import { ownership } from "../ownership.js";
import { plane } from "../plane.js";
import { centre, stepper, trail } from "./stepper.js";

// What a tensor has at an index, or null beyond the part that was sent.
function reader({ origin, lengths, bounds, offsets, valid, values }) {
  const [offsetAt, validAt, zeros] = [expand(offsets, lengths), expand(valid, lengths), origin.map(() => 0)];
  return (index) => {
    const n = position(index, origin, lengths);
    const beyond = position(index, zeros, bounds) < 0;
    return n < 0 ? null : { offset: offsetAt[n], valid: validAt[n] > 0, beyond, value: values?.[n] };
  };
}

// A thread's registers, arranged as their elements lie in the tile with the gaps closed.
function closeUp(who, registers) {
  const elements = registers.map((register) => who.element(0, register));
  const order = (keys) => new Map([...new Set(keys)].sort((a, b) => a - b).map((value, k) => [value, k]));
  const rowKeys = elements.map((x) => x.slice(0, -1).reduce((total, i) => total * 2 ** 16 + i, 0));
  const [rows, cols] = [order(rowKeys), order(elements.map((x) => x.at(-1) ?? 0))];
  const cells = new Map(
    registers.map((register, k) => [register, [rows.get(rowKeys[k]), cols.get(elements[k].at(-1) ?? 0)]]),
  );
  const held = new Map([...cells].map(([register, at]) => [`${at}`, register]));
  return {
    rows: rows.size,
    cols: cols.size,
    cell: (register) => cells.get(register),
    register: (r, c) => held.get(`${r},${c}`),
  };
}

export const draw = (root, data) => drawAccesses(root, data);

/**
 * @param {HTMLElement} root
 * @param {Data} whole
 * @param {PictureEvents} [events]
 */
export function drawAccesses(root, whole, { memory = {} } = {}) {
  // A large tensor comes as the part around the window, and its corners.
  const parts = [{ name: "the window's place" }, ...whole.corners];
  const names = parts.map(({ name }) => name);
  const show = (name) => drawPart(picture, { ...whole, ...parts[names.indexOf(name)] }, memory);
  const picture = h("div.te-stack");
  fill(
    root,
    h(
      "div.te-stack",
      title(whole.title, whole.detail),
      parts.length > 1 && choice("show", names, names[0], show),
      picture,
    ),
  );
  show(names[0]);
}

function drawPart(root, data, memory) {
  const { tensor, names, shape, steps: accesses, noun, gathered } = data;
  const who = data.distribution && ownership(data.distribution);
  const region = tensor ?? { origin: shape.map(() => 0), lengths: shape };
  const sheet = plane({
    ...region,
    names,
    limit: 512,
    memory,
    onChange: (reshaped) => (reshaped ? build() : repaint()),
  });
  const read = tensor ? reader(tensor) : () => null;
  const stepOf = new Map(accesses.flatMap((registers, n) => registers.map((register) => [register, n])));
  let { origin, thread } = data;
  if (who && !gathered && memory.thread < who.threads) thread = memory.thread;
  let step = 0;
  /** @type {Data} */
  let hovered = null;
  /** @type {number[] | null} */
  let grabbed = null;
  /** @type {Grid} */
  let tile;

  // A gathering thread has addresses of its own, so only its elements are known.
  const atOffset = new Map();
  for (const n of gathered ? range(product(region.lengths)) : []) {
    const index = digits(n, region.lengths).map((i, k) => i + region.origin[k]);
    const there = read(index);
    if (there && !there.beyond) atOffset.set(there.offset, index);
  }
  const gatheredBy = new Map(
    gathered?.map((offset, register) => [`${atOffset.get(offset)}`, { thread, register }]),
  );
  const inWindow = (index) => position(index, origin, shape) >= 0;
  const holder = (index) =>
    gathered
      ? gatheredBy.get(`${index}`)
      : who && inWindow(index) && who.holder(index.map((i, k) => i - origin[k]));
  const indexOf = (register) =>
    gathered ? atOffset.get(gathered[register]) : who.element(thread, register).map((i, k) => i + origin[k]);
  const cellsOf = (registers) =>
    registers
      .map(indexOf)
      .map((index) => index && sheet.cell(index))
      .filter(Boolean);
  const tint = (theme, t, register) => {
    const full = theme.category(t % who.lanes, who.lanes);
    const at = stepOf.get(register);
    return at === step
      ? { fill: full }
      : at < step
        ? { fill: theme.soften(full) }
        : { fill: theme.fade(full), faint: true };
  };

  function backdrop(theme, index, there) {
    if (!who && inWindow(index)) return { fill: theme.category(0, 1) };
    return {
      fill: !there?.beyond ? theme.plain : there.valid ? theme.fade(theme.purple) : theme.bg,
      faint: true,
    };
  }

  const showAccess = () => who && indexOf(accesses[step][0]) && sheet.reveal(indexOf(accesses[step][0]));
  const steps =
    who &&
    stepper(noun, accesses.length, (to) => {
      step = memory.step = to;
      showAccess();
      repaint();
    });
  const threads =
    who &&
    !gathered &&
    who.threads > 1 &&
    slider("thread", who.threads, thread, (to) => {
      thread = memory.thread = to;
      showAccess();
      repaint();
    });
  const room = region.lengths.map((n, k) => Math.max(0, n - shape[k]));
  const movable = tensor && !gathered;
  const movers = names.map(
    (name, k) =>
      movable &&
      room[k] > 0 &&
      slider(
        `origin ${name}`,
        room[k] + 1,
        origin[k] - region.origin[k],
        (to) => move(origin.with(k, region.origin[k] + to)),
        (n) => `${region.origin[k] + n}`,
      ),
  );
  function move(to) {
    origin = to.map((i, k) => (room[k] ? clamp(i, region.origin[k], region.origin[k] + room[k]) : origin[k]));
    for (const [k, mover] of movers.entries()) if (mover) mover.set(origin[k] - region.origin[k]);
    if (!sheet.cell(origin) && !grabbed) sheet.reveal(origin);
    repaint();
  }

  const valueChars = Math.max(1, ...new Set(tensor?.values?.map((value) => value.length)));
  const tileGrid = () =>
    grid({
      ...sheet.gridOptions(),
      name: tensor ? "tensor" : "tile",
      chars: tensor ? valueChars : 1 + `${who.threads - 1}`.length,
      maxHeight: 480,
      cell(r, c, theme, labelled) {
        const index = sheet.index(r, c);
        if (!index) return null;
        const held = holder(index),
          there = read(index);
        const cell = held ? tint(theme, held.thread, held.register) : backdrop(theme, index, there);
        // Where the window reads another row's memory is just where the warning matters.
        if (there?.beyond && there.valid && !gathered && inWindow(index))
          Object.assign(cell, { fill: theme.purple, faint: false });
        cell.hatch = there && !there.valid;
        cell.group = held?.thread;
        cell.block = labelled && held && `T${held.thread}`;
        cell.text = labelled && (tensor ? there?.value && [there.value] : held && [cell.block]);
        return cell;
      },
      overlay(pen) {
        const frame = (start, lengths, color, thickness) => {
          const first = start.map((i, k) => Math.max(i, sheet.corner[k]));
          const [corner, [down, across]] = [sheet.cell(first), sheet.axes];
          const extent = (k) => start[k] + lengths[k] - first[k];
          if (corner && down >= 0 && position(first, start, lengths) >= 0)
            pen.boxes([[...corner, extent(down), extent(across)]], color, thickness);
        };
        if (movable) {
          frame(
            origin.map(() => 0),
            tensor.bounds,
            pen.theme.muted,
            1,
          );
          frame(origin, shape, pen.theme.orange, 2.5);
        }
        if (!who) return;
        pen.outline(cellsOf(accesses[step]), 2.5);
        const at = hovered?.index && sheet.cell(hovered.index);
        if (at) pen.spot(at);
      },
      onHover(at) {
        const index = sheet.under(at);
        hovered = index && { ...holder(index), index };
        refresh();
      },
      onPick(at) {
        const index = sheet.under(at);
        if (!index) return;
        const held = holder(index);
        grabbed = inWindow(index) ? index.map((i, k) => i - origin[k]) : shape.map(() => 0);
        if (held && stepOf.has(held.register)) {
          if (who.first(thread) !== held.thread && !gathered) thread = memory.thread = held.thread;
          threads?.set?.(thread);
          steps.go(stepOf.get(held.register));
        } else if (movable && !inWindow(index)) move(index);
      },
      onDrag(at) {
        const [index, hold] = [sheet.under(at), grabbed];
        if (movable && hold && index) move(index.map((i, k) => i - hold[k]));
      },
    });

  const own = who && closeUp(who, [...stepOf.keys()]);
  const registerChars = who && Math.max(valueChars, 1 + `${who.registers - 1}`.length);
  const registers =
    who &&
    grid({
      name: "registers",
      rows: own.rows,
      cols: own.cols,
      chars: registerChars,
      lines: tensor?.values ? 2 : 1,
      cellSize: [Math.max(40, 7 * registerChars + 10), tensor?.values ? 44 : 32],
      maxHeight: 400,
      rowLabel: () => "",
      colLabel: () => "",
      cell(r, c, theme) {
        const register = own.register(r, c);
        if (register === undefined) return null;
        const there = indexOf(register) && read(indexOf(register));
        const text = tensor?.values
          ? [`r${register}`, stepOf.get(register) <= step ? (there?.value ?? "?") : ""]
          : [`r${register}`];
        return {
          ...tint(theme, thread, register),
          text,
          group: stepOf.get(register),
          block: `r${register}`,
          hatch: there && !there.valid,
        };
      },
      overlay(pen) {
        trail(
          pen,
          accesses.map((group) => centre(group.map(own.cell), true)),
          step,
        );
        pen.outline(accesses[step].map(own.cell));
      },
      onHover(at) {
        const register = at ? own.register(...at) : undefined;
        hovered = register === undefined ? null : { thread, register, index: indexOf(register) };
        refresh();
      },
      onPick: (at) => at && own.register(...at) !== undefined && steps.go(stepOf.get(own.register(...at))),
    });

  const line = readout("");
  const [slices, picture, tileCaption, registerCaption] = [toolbar(), h("div"), h("div"), h("div")];
  const list = (items) =>
    items.length > 4 ? `${items.slice(0, 3).join(" ")} … ${items.at(-1)}` : items.join(" ");

  function refresh() {
    if (hovered?.index) {
      const { index } = hovered;
      const [there, held] = [read(index), hovered.register !== undefined];
      line.set(
        ["element", tuple(index)],
        there && (there.valid ? ["offset", there.offset] : "is invalid: stores are dropped"),
        there?.value && ["value", there.value],
        held && ["thread", hovered.thread],
        held && ["register", hovered.register],
        held && stepOf.has(hovered.register) && [noun, stepOf.get(hovered.register)],
        there?.valid && there.beyond && "is outside the tensor, yet reads memory",
      );
    } else {
      const indices = who ? accesses[step].map(indexOf).filter(Boolean) : [];
      const [first, ...rest] = indices.map(read);
      const follows = (next, k) =>
        next.valid === first.valid && (!next.valid || next.offset === first.offset + k + 1);
      const broken = first && !rest.every((next, k) => !next || follows(next, k));
      line.set(
        tensor && ["origin", tuple(origin)],
        who && [noun, step],
        who && ["thread", thread],
        who && ["registers", list(accesses[step])],
        who && ["elements", list(indices.map(tuple))],
        first?.valid && ["offset", first.offset],
        broken && "This vector crosses padding or a gap, so a real access moves other elements than these.",
      );
    }
    tile.refresh();
  }
  function repaint() {
    const hint =
      movable && room.some(Boolean) ? "drag the window, or click outside it" : "click an element to go to it";
    fill(
      tileCaption,
      caption(tensor ? "Tensor" : "Tile", sheet.isPartial() ? `showing ${sheet.extent()}` : hint),
    );
    fill(registerCaption, caption(`Thread ${thread}`, "its registers"));
    tile.repaint();
    registers?.repaint?.();
    refresh();
  }
  function build() {
    tile = tileGrid();
    fill(picture, tile);
    fill(slices, sheet.controls());
    repaint();
  }

  const keys = legend(
    who && scale("lane", who.lanes),
    who && key("var(--te-c0)", `this ${noun}`),
    who && key("outline", "in this thread"),
    who && key("soft", "done"),
    who && key("faded", "still to come"),
    movable && key("var(--te-orange)", "window"),
    tensor?.hasInvalid && key("hatch", "invalid"),
    tensor?.hasStray &&
      key(
        "linear-gradient(90deg, var(--te-purple) 50%, color-mix(in srgb, var(--te-purple), var(--te-bg) 80%) 50%)",
        "outside the tensor, yet it reads memory",
      ),
  );
  fill(root, [
    data.partial && h("div.te-note", data.partial),
    toolbar(steps, threads),
    toolbar(movers),
    slices,
    h(
      "div.te-row",
      h("div.te-wide", tileCaption, picture),
      who && h("div.te-narrow", { style: own.cols < 4 && "flex-basis: 150px" }, registerCaption, registers),
    ),
    keys,
    line,
  ]);
  sheet.reveal(origin);
  build();
  if (memory.step < accesses.length) steps.go(memory.step);
}
