// The Benchmark tab: the time of the configuration on show, and a trail of those that have been seen here.

import { key, legend } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { button, problem, table, whenReady } from "../parts/parts.js";

const SOURCES = { measured: "var(--te-blue)", recorded: "var(--te-green)", predicted: "var(--te-muted)" };
const REST = 400; // milliseconds without a move, before the GPU is asked

/** @type {Tab} */
export function benchmarkTab(root, app, memory) {
  const { report } = app;
  memory.trail ??= new Map();
  const { trail } = memory;
  whenReady(root, report.get("benchmark"), (known) => {
    const step = trail.get(report.key) ?? { settings: app.summary.settings, runs: 0 };
    trail.set(report.key, Object.assign(step, known));
    const [rows, status] = [h("div"), h("div.te-note", { role: "status", "aria-label": "timing" })];
    const again = button(
      "Time again",
      () => {
        step.runs += 1;
        measure();
      },
      { hidden: true },
    );

    async function measure() {
      fill(status, "Timing…");
      const timed = await report.get(`timed/${step.runs}`);
      step.measured = timed.seconds && timed;
      again.hidden = Boolean(timed.why);
      fill(status, timed.error ? problem(timed) : (timed.why ?? timed.method));
      fill(rows, trailTable(trail, step));
    }

    if (app.live)
      setTimeout(() => root.isConnected && measure(), report.has(`timed/${step.runs}`) ? 0 : REST);
    fill(rows, trailTable(trail, step));
    const words = {
      measured: app.live && "measured now",
      recorded: known.recorded && `recorded on ${known.recorded.on}`,
      predicted: "predicted for an H100",
    };
    return h(
      "div.te-stack",
      h("div.te-bench-head", caption("Speed", "of each configuration that has been seen in this tab"), again),
      rows,
      legend(Object.entries(SOURCES).map(([name, color]) => words[name] && key(color, words[name]))),
      status,
    );
  });
  return () => {};
}

// A step is named by the settings in which the trail's steps differ.
function labelOf(step, steps) {
  const differ = ([name, value]) => steps.some((other) => other.settings[name] !== value);
  const words = Object.entries(step.settings).filter(differ);
  return words.map((pair) => pair.join("=")).join(" ") || "this configuration";
}

// A row for each source of each step, and then for the baselines of the step on show.
function trailTable(trail, current) {
  const items = [...trail.values()].flatMap((step, _, steps) =>
    Object.keys(SOURCES)
      .filter((source) => step[source])
      .map((source, k) => ({ step, source, label: k ? "" : labelOf(step, steps), time: step[source] })),
  );
  const source = current.measured ? "measured" : "recorded";
  for (const [label, seconds] of Object.entries(current[source]?.baselines ?? {}))
    items.push({ step: { ...current }, source, label, time: { seconds } });
  const seconds = ({ time }) => time.seconds ?? time;
  const speed = (item) => item.step.amount / seconds(item);
  const fastest = Math.max(...items.map(speed));
  const bar = (item) =>
    h("i", { style: `width: ${(100 * speed(item)) / fastest}%; background: ${SOURCES[item.source]}` });
  const el = table(
    "trail",
    [
      ["configuration", ({ label }) => label, "name"],
      ["", ({ source }) => source, "short"],
      ["µs", (item) => (seconds(item) * 1e6).toFixed(1), "number"],
      [
        items.some(({ time }) => time.spread != null) ? "spread" : "",
        ({ time }) => (time.spread == null ? "" : `${(100 * time.spread).toFixed(1)}%`),
        "number",
      ],
      [current.unit, (item) => speed(item).toFixed(speed(item) < 100 ? 1 : 0), "number"],
      ["", bar, "speed"],
    ],
    items,
  );
  el.classList.add("te-trail");
  el.mark(null, ({ step }) => step === current);
  return el;
}
