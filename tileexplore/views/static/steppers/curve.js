// The accesses of a space-filling curve, in order.

import { key, legend, readout, scale, toolbar } from "../controls.js";
import { caption, fill, h, title } from "../dom.js";
import { grid } from "../grid.js";
import { digits, flat, product, range, tuple } from "../numbers.js";
import { plane } from "../plane.js";
import { centre, stepper, trail } from "./stepper.js";

export const draw = (root, data) => drawCurve(root, data);

/**
 * @param {HTMLElement} root
 * @param {Data} data
 * @param {PictureEvents} [events]
 */
export function drawCurve(root, data, { memory = {} } = {}) {
  const { lengths, names, scalars, starts } = data;
  const sheet = plane({
    lengths,
    names,
    limit: 128,
    memory,
    onChange: (reshaped) => (reshaped ? build() : repaint()),
  });
  const accessAt = new Map(starts.map((start, n) => [flat(start, lengths), n]));
  const accessOf = (index) =>
    index &&
    accessAt.get(
      flat(
        index.map((i, k) => i - (i % scalars[k])),
        lengths,
      ),
    );
  const box = range(product(scalars)).map((n) => digits(n, scalars));
  const cellsOf = (n) =>
    box.map((delta) => sheet.cell(starts[n].map((i, k) => i + delta[k]))).filter((at) => at !== null);
  let step = 0;
  /** @type {number[] | null} */
  let hovered = null;
  /** @type {Grid} */
  let tile;
  let centres = [];

  const steps = stepper("access", starts.length, (to) => {
    step = memory.step = to;
    sheet.reveal(starts[step]);
    repaint();
  });
  const line = readout("");
  const [controls, picture, heading] = [toolbar(), h("div"), h("div")];

  function refresh() {
    const n = accessOf(hovered) ?? step;
    const next = starts[n + 1]?.map((i, k) => i - starts[n][k]);
    line.set(
      hovered && accessOf(hovered) != null && ["element", tuple(hovered)],
      ["access", n],
      ["starts at", tuple(starts[n])],
      next && ["next step", tuple(next)],
    );
    tile.refresh();
  }
  function repaint() {
    centres = starts.map((_, n) => centre(cellsOf(n)));
    fill(
      heading,
      caption(
        "Order",
        sheet.isPartial() ? `showing ${sheet.extent()}` : "each block is one access; click one to go there",
      ),
    );
    tile.repaint();
    refresh();
  }
  function build() {
    tile = grid({
      ...sheet.gridOptions(),
      name: "curve",
      chars: 0,
      maxHeight: 460,
      cell(r, c, theme) {
        const index = sheet.index(r, c);
        const n = accessOf(index);
        if (n == null) return index && { fill: theme.panel };
        const full = theme.category(n, starts.length);
        return { fill: n > step ? theme.fade(full) : full, group: n };
      },
      overlay: (pen) => {
        trail(pen, centres, step, true);
        pen.outline(cellsOf(step));
      },
      onHover: (at) => {
        hovered = sheet.under(at);
        refresh();
      },
      onPick: (at) => accessOf(sheet.under(at)) != null && steps.go(accessOf(sheet.under(at))),
    });
    fill(picture, tile);
    fill(controls, sheet.controls());
    repaint();
  }

  const keys = legend(
    scale("access", starts.length),
    key("outline", "this access"),
    key("faded", "still to come"),
  );
  fill(
    root,
    h(
      "div.te-stack",
      title(data.title, data.detail),
      data.partial && h("div.te-note", data.partial),
      steps,
      controls,
      h("div", heading, picture),
      keys,
      line,
    ),
  );
  build();
  if (memory.step < starts.length) steps.go(memory.step);
}
