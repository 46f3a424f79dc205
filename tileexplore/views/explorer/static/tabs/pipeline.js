// The Pipeline tab: a block's predicted timeline, what would help it, and a measured one above it if there is a trace.

import { toolbar } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { count } from "../../../static/numbers.js";
import { blockView, ringsText } from "../parts/block.js";
import { button, download, empty, percent, problem, whenReady } from "../parts/parts.js";
import { pointKey } from "../parts/roofline.js";
import { tracedView } from "../parts/traced.js";

/** @param {App} app */
function adviceView(app, advice) {
  const change = Object.entries(advice.labels).map((pair) => pair.join("="));
  return h(
    "div.te-advice",
    app.canSet(advice.labels) && button("Apply", () => app.set(advice.changes, advice.labels)),
    h(
      "span",
      "With ",
      h("b.te-name", change),
      ` they would be busy ${percent(advice.busy)}`,
      advice.blocks ? `, but an SM would hold only ${count(advice.blocks, "block")}.` : ".",
    ),
  );
}

/** @param {App} app */
function switches(app, states) {
  const box = ([name, on]) =>
    app.canSwitch(name, !on) &&
    h(
      "label.te-control",
      h("input", { type: "checkbox", checked: on && "", onchange: () => app.switch(name, !on) }),
      name,
    );
  return h("div.te-switches", Object.entries(states).map(box));
}

/**
 * What the trace says of itself, and the buttons that take another or save it.
 * @param {App} app
 */
function traceBar(app, trace, redraw) {
  const { report } = app;
  const status = h("div.te-note", { role: "status", "aria-label": "tracing" });
  const take = button(
    "Trace on the GPU",
    async () => {
      take.disabled = true;
      fill(status, "Tracing, in a worker and on copies of the arguments…");
      const outcome = await report.get(`traced/${Date.now()}`);
      take.disabled = false;
      if (outcome.error || outcome.why) return fill(status, outcome.why ?? problem(outcome));
      report.forget("trace", "block", "sms", "benchmark");
      if (app.report === report) app.showVerdict();
      if (take.isConnected) redraw();
    },
    { title: "Runs an instrumented twin, and records each wait and each dot" },
  );
  async function save() {
    const file = await report.get("perfetto");
    report.forget("perfetto");
    if (file.error) fill(status, problem(file));
    else download(file.name, file.text);
  }
  const there = { target: trace.target };
  const none = trace.others
    ? "No trace is of this configuration, so this is only predicted."
    : "Predicted only.";
  if (!trace.origin && !app.live && !trace.others && (trace.absent || !trace.error)) return null;
  return h(
    "div",
    h(
      "div.te-trace-bar",
      trace.origin
        ? h("div", pointKey({ origin: trace.isRecorded ? "recorded" : "measured" }), trace.headline)
        : h("div.te-note", trace.error ?? none),
      toolbar(
        trace.target &&
          app.canSet(there) &&
          button(`Predict for the ${trace.target}`, () => app.set(there, there)),
        app.live && take,
        app.live && trace.origin && button("Save for Perfetto", save),
      ),
    ),
    status,
  );
}

/** @type {Tab} */
export function pipelineTab(root, app, memory) {
  const { report } = app;
  const views = new Map(); // by function, and that of the trace

  function view(key, part, predicted, block = 0) {
    const el = blockView(part, memory, (place) => app.select({ place }), {
      advice: block === 0 && predicted?.advice && adviceView(app, predicted.advice),
      tools: predicted && switches(app, predicted.switches),
    });
    el.mark(app.selection.place);
    views.set(key, el);
    return el;
  }

  function sections({ timelines, waits, trace }) {
    const isHeld = trace.origin && (app.live || trace.blocks.some((_, k) => report.has(`block/${k}`)));
    const named = (name) => timelines.find((each) => each.name === name);
    const alone = timelines.filter(
      ({ name }) => !(isHeld && trace.blocks.some((block) => block.name === name)),
    );
    const predicted = (data) =>
      h(
        "div",
        caption(timelines.length > 1 ? `One block of ${data.name}` : "One block", ringsText(data)),
        view(data.name, { timelines: [data], waits }, data),
      );
    if (!timelines.length && !isHeld) return empty("These arguments launch nothing that has a timeline.");
    return h(
      "div.te-stack.te-pipeline",
      app.summary.parts.includes("trace") && traceBar(app, trace, draw),
      trace.origin &&
        !isHeld &&
        h("div.te-note", "This copy does not hold the trace's timelines. Run the cell."),
      h(
        "div.te-sections",
        isHeld &&
          tracedView(report, trace, memory, (part, { name, block }) => view(null, part, named(name), block)),
        alone.map(predicted),
      ),
    );
  }

  function draw() {
    const traced = app.summary.parts.includes("trace") ? report.get("trace") : {};
    const both = Promise.all([report.get("pipeline"), traced]);
    views.clear();
    whenReady(
      root,
      both.then(([part, trace]) => ({ ...part, trace })),
      sections,
    );
  }

  draw();
  return () => {
    for (const each of views.values()) each.mark(app.selection.place);
  };
}
