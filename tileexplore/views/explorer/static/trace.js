// A trace by itself: the lines that it cites, its recorded blocks, and every block on its SM.

import { fill, h, title } from "../../static/dom.js";
import { blockView } from "./parts/block.js";
import { code, heatCell } from "./parts/code.js";
import { lineNumber } from "./parts/parts.js";
import { tracedView } from "./parts/traced.js";
import { reportOf } from "./reports.js";

/**
 * @param {HTMLElement} root
 * @param {Data} data
 */
export async function draw(root, data) {
  const [report, memory] = [reportOf(data, ""), {}];
  const trace = await report.get("trace");
  let block, selected;
  const rows = data.lines
    .filter(([place]) => place in trace.heat.shares)
    .map(([place, text]) => ({
      text,
      places: [place],
      margin: [heatCell(trace.heat.shares[place]), lineNumber(place)],
    }));
  const lines = code("source", rows, "python", (row) => select(row.places[0]), true);

  function select(place) {
    selected = place;
    const [row] = lines.mark(place);
    if (row !== undefined) lines.show(row);
    block?.mark(place);
  }

  function drawBlock(part) {
    block = blockView(part, memory, select);
    block.mark(selected);
    return block;
  }

  root.classList.add("te-trace");
  root.addEventListener("keydown", ({ key }) => key === "Escape" && select(null));
  fill(
    root,
    h(
      "div.te-stack",
      h("div", title(`Trace of ${data.name}`), h("div.te-note", data.configuration), trace.headline),
      h(
        "div",
        lines,
        h("div.te-note", "Each line's share of the compute warps' time, in the recorded blocks."),
      ),
      tracedView(report, trace, memory, drawBlock),
    ),
  );
}
