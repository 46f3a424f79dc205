// The Widths tab: how many elements each global access and cast takes at once, before and after cast decoupling.

import { caption, h } from "../../../static/dom.js";
import { empty, lineOf, table, whenReady } from "../parts/parts.js";

/** @type {Tab} */
export function widthsTab(root, app) {
  let rows;
  const follow = () => rows?.mark(null, ({ places }) => places.includes(app.selection.place));
  whenReady(root, app.report.get("widths"), ({ on, widest, rows: steps }) => {
    if (!steps.length) return empty("No tile is loaded into registers or stored from them.");
    const width = (which) => (step) => {
      const bytes = step[which] * step.size;
      const bar = h(bytes < widest ? "i.te-low" : "i", { style: `width: ${(100 * bytes) / widest}%` });
      return [h("span.te-meter", bar), ` ${step[which]} × ${step.size} B`];
    };
    /** @type {Column[]} */
    const columns = [
      ["line", ({ places }) => lineOf(places[0]), "number"],
      ["operation", ({ step }) => step, "short"],
      ["of", ({ what }) => what, "short"],
      ["with one width", width("before"), "short"],
      [on ? "decoupled" : "as compiled", width("after"), "short"],
    ];
    rows = table("vector widths", columns, steps, ({ places }) => app.select({ place: places[0] }));
    const toggle = h("input", {
      type: "checkbox",
      role: "switch",
      checked: on,
      disabled: !app.canSwitch("decouple", !on),
      onchange: () => app.switch("decouple", !on),
    });
    follow();
    return h(
      "div.te-stack",
      caption("Vector widths", `elements × their size; a full bar is ${widest} bytes, an orange one less`),
      h("label", toggle, " decouple casts"),
      rows,
      h(
        "div.te-note",
        "Elementwise ops on the same tiles form one loop, whose narrowest operation sets its vector width. " +
          "Decoupling gives each its own. These are upper bounds: a thread that holds fewer contiguous elements " +
          "moves fewer.",
      ),
    );
  });
  return follow;
}
