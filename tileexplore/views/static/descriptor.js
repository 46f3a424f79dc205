// A descriptor's logical grid beside the memory that it reaches, with its transforms and its formula.

import { choice, key, legend, readout, scale, toolbar } from "./controls.js";
import { caption, fill, h, mathml, title } from "./dom.js";
import { graph } from "./graph.js";
import { grid } from "./grid.js";
import { digits, expand, lookup, position, product, tuple } from "./numbers.js";
import { plane } from "./plane.js";

const [OUTSIDE, PADDING] = [-1, -2]; // where an element has no place

export const draw = (root, data) => drawDescriptor(root, data);

// The lower side. One dimension, such as an offset, is folded into rows of `width`.
function lowerPlane({ names, lengths, width }, onChange) {
  if (!width) return plane({ lengths, names, limit: 128, onChange });
  const folded = plane({
    lengths: [Math.ceil(lengths[0] / width), width],
    names: ["memory row", "column"],
    limit: 256,
    onChange,
  });
  const fold = ([offset]) => [Math.floor(offset / width), offset % width];
  return {
    ...folded,
    index(r, c) {
      const offset = (folded.corner[0] + r) * width + folded.corner[1] + c;
      return offset < lengths[0] ? [offset] : null;
    },
    cell: (index) => (index[0] < lengths[0] ? folded.cell(fold(index)) : null),
    reveal: (index) => folded.reveal(fold(index)),
    gridOptions: () => ({
      ...folded.gridOptions(),
      rowLabel: (r) => `${(folded.corner[0] + r) * width}`,
      colLabel: (c) => `+${folded.corner[1] + c}`,
      rowTitle: null,
      colTitle: names[0],
    }),
  };
}

/**
 * `data` is from descriptor_data. The callbacks get { element, offset, lower, valid, bank } or null, where
 * `lower` is the bottom index and `offset` its first value.
 * Returns { select }, which takes { element }, { offset } or null, and calls nobody back.
 * @param {HTMLElement} root
 * @param {Data} data
 * @param {PictureEvents} [events]
 */
export function drawDescriptor(root, data, { onSelect, onHover, memory = {} } = {}) {
  const { lengths, origin, names, lower: target, elementBytes } = data;
  const changed = (reshaped) => (reshaped ? build() : repaint());
  const upper = plane({ lengths, origin, names, folds: true, memory, onChange: changed });
  const lower = lowerPlane(target, changed);
  const read = (table, element) =>
    lookup(
      table,
      element.map((i, k) => i - origin[k]),
    );
  const bottom = (element) => data.bottom.map((id) => read(data.hidden[id], element));
  const bank = (offset) => Math.floor((offset * elementBytes) / 4) % 32;

  // Elements and places are numbered in row-major order.
  const zeros = target.lengths.map(() => 0);
  const numberOf = (element) => position(element, origin, lengths);
  const elementOf = (n) => digits(n, lengths).map((i, k) => i + origin[k]);
  const placeAt = (index) => position(index, zeros, target.lengths);
  const inRange = (index) => placeAt(index) >= 0;
  const parts = data.bottom.map((id) => expand(data.hidden[id], lengths));
  const placeOf = expand(data.valid, lengths).map((valid, n) =>
    valid ? placeAt(parts.map((part) => part[n])) : PADDING,
  );
  const residents = new Map();
  for (const [n, place] of placeOf.entries())
    if (place >= 0) residents.get(place)?.push(n) ?? residents.set(place, [n]);
  const isValid = (element) => placeOf[numberOf(element)] !== PADDING;
  const living = (index) => (residents.get(placeAt(index)) ?? []).map(elementOf);
  const [padded, outside] = [placeOf.includes(PADDING), placeOf.includes(OUTSIDE)];
  const aliased = [...residents.values()].some((numbers) => numbers.length > 1);

  const strides = lengths.map((_, k) => product(lengths.slice(k + 1)));
  // name: [categories, first, category of an element's number]
  const modes = Object.fromEntries(
    names.map((name, k) => [name, [lengths[k], origin[k], (n) => Math.floor(n / strides[k]) % lengths[k]]]),
  );
  const places = product(target.lengths);
  modes[target.width ? target.names[0] : "lower index"] = [places, 0, (n) => placeOf[n]];
  if (elementBytes) modes.bank = [32, 0, (n) => bank(placeOf[n])];
  let mode = [memory.color, data.color].find((name) => name in modes) ?? Object.keys(modes)[0];
  let labels = data.values ? (memory.labels ?? "values") : "indices";
  /** @type {Data} */
  let picked = null;
  /** @type {Data} */
  let hovered = null;
  let grids = [];
  const focus = () => hovered ?? picked;
  const color = (theme, n) => theme.category(modes[mode][2](n), modes[mode][0]);

  function resolve(wanted) {
    const index = wanted?.lower ?? (wanted?.offset == null ? null : [wanted.offset]);
    const element = wanted?.element ?? (index && living(index)[0]);
    if (!element) return index && { element: null, lower: index, offset: index[0], valid: false, bank: null };
    if (element.length !== lengths.length || numberOf(element) < 0) return null;
    const [below, valid] = [bottom(element), isValid(element)];
    return {
      element,
      lower: below,
      offset: below[0],
      valid,
      bank: elementBytes && valid ? bank(below[0]) : null,
    };
  }
  // Each side turns to the slice in which the other side's cell is.
  const follow = ({ element, lower: index, valid }) =>
    [element && upper.reveal(element), valid && inRange(index) && lower.reveal(index)].some(Boolean);
  function select(wanted) {
    picked = resolve(wanted);
    if (picked) follow(picked);
    repaint();
  }
  const events = (toWanted) => ({
    onHover(at) {
      hovered = resolve(at && toWanted(...at));
      if (hovered && follow(hovered)) repaint();
      else refresh();
      onHover?.(hovered);
    },
    onPick(at) {
      const next = resolve(at && toWanted(...at));
      select(JSON.stringify(next) === JSON.stringify(picked) ? null : next);
      memory.picked = picked && (picked.element ? { element: picked.element } : { lower: picked.lower });
      onSelect?.(picked);
    },
  });
  const marks = (pen, sheet, all, one) => {
    const cells = all.map(sheet.cell).filter(Boolean);
    if (all.length > 1) pen.veil(cells);
    if (cells.length <= 1024) pen.outline(cells, 1);
    if (one && sheet.cell(one)) pen.spot(sheet.cell(one));
  };
  const lastIndices = [target.lengths.map((n) => n - 1), lengths.map((n, k) => origin[k] + n - 1)];
  const labelChars = lastIndices.map(
    (last) => () =>
      labels === "values"
        ? Math.max(...new Set(data.values.map((v) => v.length)))
        : Math.max(1, last.join(",").length),
  );

  const logicalGrid = () =>
    grid({
      ...upper.gridOptions(),
      ...events((r, c) => ({ element: upper.index(r, c) })),
      name: "logical",
      chars: labelChars[0](),
      maxHeight: 420,
      cell(r, c, theme, labelled) {
        const element = upper.index(r, c);
        if (!element) return null;
        const n = numberOf(element);
        const value = labelled && labels === "values" && [data.values[n]];
        if (placeOf[n] === PADDING) return { fill: theme.panel, hatch: true, text: value };
        const text = labelled && (value || [bottom(element).join(",")]);
        if (placeOf[n] === OUTSIDE) return { fill: theme.orange, text };
        return { fill: color(theme, n), corner: residents.get(placeOf[n]).length > 1, text };
      },
      overlay: (pen) =>
        focus() && marks(pen, upper, focus().valid ? living(focus().lower) : [], focus().element),
    });
  const memoryGrid = () =>
    grid({
      ...lower.gridOptions(),
      ...events((r, c) => ({ lower: lower.index(r, c) })),
      name: "memory",
      chars: labelChars[1](),
      maxHeight: 420,
      cell(r, c, theme, labelled) {
        const index = lower.index(r, c);
        const numbers = index && residents.get(placeAt(index));
        if (!numbers) return index && { fill: theme.plain };
        const text = labelled && [
          labels === "values" ? data.values[numbers[0]] : elementOf(numbers[0]).join(","),
        ];
        return { fill: color(theme, numbers[0]), corner: numbers.length > 1, text };
      },
      overlay: (pen) =>
        focus() && (focus().valid || !focus().element) && marks(pen, lower, [], focus().lower),
    });

  const chain = graph({ ...data.graph, name: "The transforms, from top dimensions to bottom" });
  const line = readout(
    `Point at an element${data.memoryOnly ? "" : " in either grid to follow it through the transforms"}. Click to keep it.`,
  );
  const [controls, sides, keys] = [toolbar(), h("div.te-row"), legend()];
  const lowerName = target.width ? target.names[0] : "lower index";
  const unreached = data.partial ? "not reached from the part shown" : "not reached";

  function refresh() {
    const { element, lower: index, valid, bank: inBank } = focus() ?? {};
    const values = element
      ? Object.fromEntries(Object.entries(data.hidden).map(([id, table]) => [id, read(table, element)]))
      : {};
    chain.show(
      values,
      data.pads.filter(({ id, length }) => values[id] < 0 || values[id] >= length).map(({ id }) => id),
    );
    const others = valid ? living(index).filter((other) => `${other}` !== `${element}`) : [];
    line.set(
      element && ["element", tuple(element)],
      index && (valid || !element) && [lowerName, target.width ? index[0] : tuple(index)],
      element && !valid && "is padding: it has no place in memory",
      valid && !inRange(index) && "is outside the buffer",
      index && !element && unreached,
      inBank != null && ["bank", inBank],
      element && data.values && ["value", data.values[numberOf(element)]],
      others.length > 0 && [
        "shared with",
        others.slice(0, 4).map(tuple).join(" ") + (others.length > 4 ? ` and ${others.length - 4} more` : ""),
      ],
    );
    for (const each of grids) each.refresh();
  }

  function repaint() {
    fill(
      keys,
      scale(mode, modes[mode][0], modes[mode][1]),
      padded && key("hatch", "padding"),
      outside && key("var(--te-orange)", "outside the buffer"),
      aliased && key("dot", "aliased: several elements, one place"),
      residents.size < places && key("empty", unreached),
    );
    for (const each of grids) each.repaint();
    refresh();
  }

  function build() {
    fill(
      controls,
      choice("colour by", Object.keys(modes), mode, (name) => {
        mode = memory.color = name;
        repaint();
      }),
      data.values &&
        choice("label with", ["values", "indices"], labels, (name) => {
          labels = memory.labels = name;
          build();
        }),
    );
    grids = [logicalGrid(), memoryGrid()];
    const holds =
      labels === "values"
        ? ["each element's value", "the value in each place"]
        : [`each element's ${lowerName}`, "the element in each place"];
    // Two wide grids are easier to read one above the other.
    const shapes = [upper.gridOptions(), lower.gridOptions()];
    const stacked = shapes.every(({ rows, cols }) => cols > 16 && cols >= 2 * rows);
    const share = (k) =>
      `flex: ${shapes[k].cols * Math.max(3, labelChars[k]())} 1 ${stacked ? "100%" : "280px"}`;
    fill(
      sides,
      [upper, lower].map(
        (sheet, k) =>
          (k > 0 || !data.memoryOnly) &&
          h(
            "div.te-stack",
            { style: share(k) },
            h("div", caption(data.captions[k], holds[k]), grids[k]),
            toolbar(sheet.controls()),
          ),
      ),
    );
    repaint();
  }

  fill(
    root,
    h(
      "div.te-stack",
      data.title && title(data.title, data.detail),
      data.partial && h("div.te-note", data.partial),
      !data.memoryOnly && controls,
      sides,
      keys,
      line,
      !data.memoryOnly &&
        h("div", caption("Transforms", "each dimension has a name, ×length and value"), chain),
      !data.memoryOnly && h("div.te-formulas", data.formulas.map(mathml)),
    ),
  );
  build();
  const first = resolve({ element: [...upper.corner] });
  const wanted = "picked" in memory ? memory.picked : data.selected;
  if (resolve(wanted)) select(wanted);
  else if (first) follow(first);
  return { select };
}
