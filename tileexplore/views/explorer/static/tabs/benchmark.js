// The Benchmark tab: the times of the configuration on show and of those seen here before, on the roofline.

import { caption, fill, h } from "../../../static/dom.js";
import { button, percent, problem, table, whenReady } from "../parts/parts.js";
import { pointKey, roofline } from "../parts/roofline.js";

const REST = 400; // milliseconds without a move, before the GPU is asked

/** @type {Tab} */
export function benchmarkTab(root, app, memory) {
  const { report } = app;
  memory.trail ??= new Map();
  const { trail } = memory;
  whenReady(root, report.get("benchmark"), (known) => {
    const step = trail.get(report.key) ?? { settings: app.summary.settings, runs: 0 };
    trail.set(report.key, step);
    const [body, status] = [h("div.te-stack"), h("div.te-note", { role: "status", "aria-label": "timing" })];
    const again = button(
      "Time again",
      () => {
        step.runs += 1;
        measure();
      },
      { hidden: true },
    );

    function show({ points }) {
      step.points = points ?? step.points;
      const items = rowsOf([...trail.values()], step);
      const plotted = items.filter((item) => !item.isBaseline).toSorted((a, b) => +a.isFaint - +b.isFaint);
      fill(
        body,
        h("div.te-bench", trailTable(items), roofline(plotted, 220)),
        h(
          "div.te-note",
          h(
            "div",
            "The limit is the roofline of the GPU's published figures, for the work that the problem needs.",
          ),
          step.points.map(({ method }) => method && h("div", method)),
        ),
      );
    }

    async function measure() {
      fill(status, "Timing…");
      const timed = await report.get(`timed/${step.runs}`);
      again.hidden = Boolean(timed.why);
      fill(status, timed.error ? problem(timed) : timed.why);
      if (!timed.seconds) return;
      report.forget("benchmark");
      if (app.report === report) app.showVerdict();
      show(await report.get("benchmark"));
    }

    if (app.live)
      setTimeout(() => root.isConnected && measure(), report.has(`timed/${step.runs}`) ? 0 : REST);
    show(known);
    return h(
      "div.te-stack",
      h("div.te-bench-head", caption("Speed", "of each configuration that has been seen in this tab"), again),
      body,
      status,
    );
  });
  return () => {};
}

// A step is named by the settings in which the trail's steps differ.
function nameOf(step, steps) {
  const differ = ([name, value]) => steps.some((other) => other.settings[name] !== value);
  const words = Object.entries(step.settings).filter(differ);
  return words.map((pair) => pair.join("=")).join(" ") || "this configuration";
}

// A row for each point of each step, and then for the baselines of the step on show.
function rowsOf(steps, current) {
  const own = steps.flatMap((step, number) =>
    step.points.map((point, k) => ({
      ...point,
      name: k ? "" : nameOf(step, steps),
      label: steps.length > 1 && !k && `${number + 1}`,
      isFaint: step !== current,
    })),
  );
  const baselines = current.points
    .map((point) => Object.entries(point.baselines ?? {}))
    .find((some) => some.length);
  return [...own, ...(baselines ?? []).map(([name, point]) => ({ ...point, name, isBaseline: true }))];
}

function trailTable(items) {
  const share = ({ origin, ofLimit }) =>
    ofLimit !== null &&
    h(
      `span.te-of-limit.te-is-${origin}`,
      { style: `--te-share: ${percent(Math.min(ofLimit, 1))}` },
      percent(ofLimit),
    );
  const spread = ({ spread: value }) => value != null && h("span.te-note", ` ±${(100 * value).toFixed(1)}%`);
  const el = table(
    "trail",
    [
      ["configuration", ({ name, label }) => [label && h("b", `${label} `), name], "moved"],
      ["", (item) => [pointKey(item), `${item.origin}, ${item.gpu}`], "short"],
      ["time", (item) => [item.time, spread(item)], "number"],
      ["speed", ({ speed }) => speed, "number"],
      ["of the limit", share],
    ],
    items,
  );
  el.classList.add("te-trail");
  el.mark(null, ({ isFaint }) => isFaint === false);
  return el;
}
