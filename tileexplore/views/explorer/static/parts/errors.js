// An output's error map. Each cell stands for the worst of its elements (see error_map.py).

import { mix } from "../../../static/colors.js";
import { choice, key, legend, readout, toolbar } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { grid } from "../../../static/grid.js";
import { digits, flat } from "../../../static/numbers.js";
import { numberText, ramp, unpacked } from "./heat.js";
import { button, empty, problem, whole } from "./parts.js";

const [NOT_RUN, NOT_WRITTEN] = [-1, -2];

/**
 * Calls `onPick(output, element)` at a click, and `onReady()` once.
 * @param {App} app
 * @param {Data} memory
 * @param {(output: string, element: number[]) => void} onPick
 * @param {() => void} onReady
 */
export function errorMap(app, memory, onPick, onReady) {
  const el = h("div.te-stack.te-errors", empty("Comparing with the reference…"));
  const report = app.report;
  let isRunning = false;

  async function load(asked) {
    const data = await report.get(Object.keys(asked).length ? `errors/${JSON.stringify(asked)}` : "errors");
    if (data.error) fill(el, problem(data));
    else {
      isRunning &&= el.isConnected && data.progress[0] < data.progress[1];
      memory.errors = { report, asked };
      draw(data);
      if (isRunning) more(data.output);
    }
    return data;
  }
  // An answer is kept under its question, so each request for more blocks needs a name of its own.
  const more = (output) => load({ output, round: Math.random() });

  function draw(data) {
    const [done, total] = data.progress;
    const run = button(isRunning ? "Stop" : "Run the rest", () => {
      isRunning = !isRunning;
      run.textContent = isRunning ? "Stop" : "Stopping…";
      run.disabled = !isRunning;
      if (isRunning) more(data.output);
    });
    fill(
      el,
      h(
        "div",
        caption("Error map", data.cells && "click to see what wrote it"),
        h(data.worst ? "div.te-bad" : done < total ? "div" : "div.te-good", `${data.verdict}.`),
      ),
      toolbar(
        data.outputs.length > 1 && choice("output", data.outputs, data.output, more),
        done < total && [
          h("span.te-note", `${whole(done)} of ${whole(total)} blocks have run.`),
          app.live && run,
        ],
      ),
      data.cells && picture(data),
    );
  }

  function picture(data) {
    const { shape, box, columns, output } = data;
    const [rows, cols] = data.cells;
    const [ratio, actual, expected, number] = [data.ratio, data.actual, data.expected, data.number].map(
      unpacked,
    );
    const isFolded = columns !== shape.at(-1) || shape.length < 2;
    const elementAt = (at) => digits(number[at[0] * cols + at[1]], shape);
    const line = readout(
      box[0] * box[1] > 1
        ? `Each cell shows the worst of ${box.join("×")} elements.`
        : "Point at an element.",
    );
    function describe(at) {
      const n = at && at[0] * cols + at[1];
      if (!at || ratio[n] === -Infinity) return line.set();
      line.set(
        [output, `[${elementAt(at).join(", ")}]`],
        ratio[n] === NOT_RUN
          ? "has not been computed"
          : ratio[n] === NOT_WRITTEN
            ? "is never written"
            : ["is", numberText(actual[n], 5)],
        ["reference", numberText(expected[n], 5)],
      );
    }
    const picked = () => {
      if (memory.picked?.output !== output) return null;
      const n = flat(memory.picked.element, shape);
      return [Math.floor(n / columns / box[0]), Math.floor((n % columns) / box[1])];
    };
    const map = grid({
      name: "errors",
      rows,
      cols,
      chars: 0,
      cellSize: [22, 22],
      maxHeight: 200,
      rowLabel: (r) =>
        isFolded ? `${r * box[0] * columns}` : digits(r * box[0], shape.slice(0, -1)).join(","),
      colLabel: (c) => `${isFolded ? "+" : ""}${c * box[1]}`,
      cell(r, c, theme) {
        const value = ratio[r * cols + c];
        if (value === -Infinity) return null;
        if (value === NOT_RUN) return { fill: theme.panel };
        if (value === NOT_WRITTEN) return { fill: theme.blue };
        if (value <= 1) return { fill: mix(theme.plain, theme.green, 0.25) };
        if (Number.isNaN(actual[r * cols + c])) return { fill: theme.purple, corner: true };
        return { fill: mix(theme.plain, theme.orange, Math.min(1, 0.55 + 0.225 * Math.log10(value))) };
      },
      overlay: (pen) => {
        const at = picked();
        if (at) pen.spot(at);
      },
      onHover: (at) => describe(at ?? picked()),
      onPick(at) {
        if (!at || ratio[at[0] * cols + at[1]] === -Infinity) return;
        memory.picked = { output, element: elementAt(at) };
        memory.isClicked = true;
        map.refresh();
        onPick(output, memory.picked.element);
      },
    });
    if (!memory.isClicked)
      memory.picked = Object.keys(memory.errors.asked).length
        ? null
        : data.worst && { output, element: data.worst };
    describe(picked());
    const tint = (color, share) => `color-mix(in srgb, var(--te-panel), var(--te-${color}) ${share}%)`;
    const keys = legend(
      key(tint("green", 25), "right"),
      data.worst && ramp(["1×", "100× the tolerance"], [tint("orange", 55), "var(--te-orange)"]),
      actual.some((value, n) => Number.isNaN(value) && ratio[n] > 1) && key("var(--te-purple)", "NaN"),
      ratio.includes(NOT_WRITTEN) && key("var(--te-blue)", "never written"),
      ratio.includes(NOT_RUN) && key("var(--te-panel)", "not computed"),
    );
    return [map, keys, line];
  }

  load(memory.errors?.report === report ? memory.errors.asked : {}).then(onReady);
  return el;
}
