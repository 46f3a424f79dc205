// The explorer: one report on show, one selection, and the views that follow both.

import { fill, h } from "../../static/dom.js";
import { tuple } from "../../static/numbers.js";
import { editNotice } from "./edits.js";
import { editView, fixesView } from "./fixes.js";
import { manualView } from "./manual.js";
import { findingCard, sourceView, strip, tally } from "./overview.js";
import { colored } from "./parts/code.js";
import { button, copyButton, download, empty, lineOf, problem } from "./parts/parts.js";
import { followStates } from "./reports.js";
import { assumptions, notebookControls, storedControls } from "./settings.js";
import { banksTab } from "./tabs/banks.js";
import { benchmarkTab } from "./tabs/benchmark.js";
import { compareTab } from "./tabs/compare.js";
import { fusionTab } from "./tabs/fusion.js";
import { irTab } from "./tabs/ir.js";
import { layoutsTab } from "./tabs/layouts.js";
import { memoryTab } from "./tabs/memory.js";
import { pipelineTab } from "./tabs/pipeline.js";
import { registersTab } from "./tabs/registers.js";
import { valuesTab } from "./tabs/values.js";
import { widthsTab } from "./tabs/widths.js";
import { verdictView } from "./verdict.js";

const TABS = {
  IR: irTab,
  Values: valuesTab,
  Layouts: layoutsTab,
  Banks: banksTab,
  Registers: registersTab,
  Memory: memoryTab,
  Pipeline: pipelineTab,
  Fusion: fusionTab,
  Widths: widthsTab,
  Benchmark: benchmarkTab,
  Compare: compareTab,
};
const PATIENCE = 300; // milliseconds for a move, before what is on show fades
const SETTLE = 120; // milliseconds without a move, before slow work is asked for
const EXPORTED = { LLVM: "LLVM IR", TILEIR: "CUDA Tile IR" }; // by stage

/**
 * @param {HTMLElement} root
 * @param {Data} data
 * @param {Host} host
 */
export function draw(root, data, host) {
  // `show` adds the report, its summary and `machine`, before any tab is drawn.
  const app = /** @type {App} */ ({
    pinned: null,
    selection: host.kept?.selection ?? {},
    select,
    openListing,
    showVerdict: () => void verdict.show(),
    live: host.live,
    canSet: (labels) => controls.holds(labels),
    set: (changes, labels) => (host.live ? change({ set: changes }) : controls.set(labels)),
    canSwitch: (name, on) => app.canSet({ [name]: on ? "True" : "False" }),
    switch: (name, on) => app.set({ [name]: on }, { [name]: on ? "True" : "False" }),
  });
  /** @type {Record<string, Data>} */
  const memories = Object.fromEntries(Object.keys(TABS).map((name) => [name, {}]));
  const [heading, figures, sourceBox, findings] = [
    h("div.te-title"),
    h("div.te-strip"),
    h("div"),
    h("div.te-findings", { role: "list", "aria-label": "findings" }),
  ];
  const [tabs, chips, panel, call] = [
    h("div.te-tabs", { role: "tablist" }),
    h("div.te-selection", { role: "status", "aria-label": "selection" }),
    h("div.te-panel-body", { role: "tabpanel" }),
    h("code.te-call"),
  ];
  const [notice, edited, counts] = [h("div"), h("div", { "aria-live": "polite" }), h("div.te-tally")];
  let [tab, followTab] = [host.kept?.tab ?? "IR", () => {}];
  let [changing, edits, isPending] = [0, 0, false];
  let cards = [];
  let latest, summary, pinnedFigures, source, controls, settled, known;
  const verdict = verdictView(app, (data, shares, hottest) => {
    known = data;
    source.heat(shares, !app.selection.place && hottest);
    showSavings();
  });
  // What is on show fades, if it is slow to catch up with the controls.
  async function change(message) {
    changing++;
    const fade = setTimeout(() => main.setAttribute("aria-busy", "true"), PATIENCE);
    await host.ask(message).catch((error) => {
      fill(notice, problem({ error: error.message }));
      assumed.show(summary.assumed);
    });
    clearTimeout(fade);
    if (--changing === 0) main.removeAttribute("aria-busy");
  }
  const assumed = assumptions(host.live ? (assume) => change({ assume }) : null);
  const editBox = h("div");
  const closeBox = () => fill(editBox);
  const applier = {
    can: (fix) => fix.edit || controls.holds(fix.changes),
    apply(finding, fix, { changes, edit }) {
      if (edit) fill(editBox, editView(edit, closeBox));
      else if (host.live) change({ key: app.report.key, finding: finding.id, fix });
      else controls.set(changes);
    },
  };

  function select(selection) {
    app.selection = selection;
    followSelection();
    followTab();
  }

  // After a move the findings stay at the worst, wherever the selection is.
  function followSelection(scrolls = true) {
    if (scrolls) host.keep?.({ selection: app.selection });
    const { place, tile, element, thread, bank } = app.selection;
    const [row] = source.mark(place);
    if (row !== undefined && scrolls) source.show(row);
    const here = cards.filter(({ finding }) => finding.places.includes(place));
    const open =
      cards.find(({ finding }) => finding.id === app.selection.finding) ??
      here.find(({ finding }) => finding.access && finding.access === app.selection.access) ??
      here[0];
    for (const card of cards) {
      card.el.classList.toggle("te-on", here.includes(card));
      card.el.classList.toggle("te-open", card === open || cards.length === 1);
    }
    if (open && scrolls)
      findings.scrollTop += open.el.getBoundingClientRect().top - findings.getBoundingClientRect().top;
    const facts = [
      ["line", lineOf(place)],
      ["tile", tile?.split(" ")[0]],
      ["element", element && tuple(element)],
      ["thread", thread],
      ["bank", bank],
    ];
    const known = facts.filter(([, value]) => value != null);
    fill(
      chips,
      known.map(([name, value]) => h("span", name, " ", h("b", `${value}`), " ")),
      known.length > 0 && button("×", () => select({}), { "aria-label": "Clear the selection" }),
    );
  }

  // A kernel from elsewhere may have only some of the parts.
  function hasTab(name) {
    if (name === "IR") return summary.stages.length > 0;
    if (name === "Compare") return summary.stages.length > 0 && app.pinned !== null;
    return summary.parts.includes(name.toLowerCase());
  }

  function openTab(name, height = panel.offsetHeight) {
    const names = Object.keys(TABS).filter(hasTab);
    tab = [name, tab].find((wanted) => names.includes(wanted)) ?? names[0];
    if (tab !== (host.kept?.tab ?? "IR")) host.keep?.({ tab });
    const focused = tabs.contains(document.activeElement);
    const onkeydown = ({ key }) => {
      const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[key];
      if (step) openTab(names[(names.indexOf(tab) + step) % names.length]);
    };
    const buttons = names.map((known) =>
      h(
        "button",
        {
          type: "button",
          role: "tab",
          "aria-selected": `${known === tab}`,
          tabindex: known === tab ? 0 : -1,
          onclick: () => openTab(known),
          onkeydown,
        },
        known,
      ),
    );
    fill(tabs, buttons);
    if (focused) buttons[names.indexOf(tab)].focus();
    // The panel keeps its height while the next view is on its way, so that the notebook does not jump.
    const body = h("div");
    panel.style.minHeight = panel.dataset.tab === tab ? `${height}px` : "";
    panel.dataset.tab = tab;
    fill(panel, body);
    followTab = tab ? TABS[tab](body, app, memories[tab]) : () => {};
  }

  function openListing(stage) {
    memories.IR.mode = "one stage";
    memories.IR.panes[0] = { stage };
    openTab("IR");
  }

  function showFigures(pending) {
    isPending = pending;
    fill(
      figures,
      summary.figures.length
        ? strip(summary.figures, pinnedFigures, pending, openTab)
        : empty("This configuration does not compile."),
    );
  }

  function showSavings() {
    for (const [k, { el }] of cards.entries()) el.price(summary.findings[k], known);
  }

  // Cards that are `kept` stay as they are, since the reader may be using one.
  function showFindings(kept) {
    source.flag(summary.findings);
    fill(counts, tally(summary.findings));
    cards = summary.findings.map((finding) => {
      const card = kept.find((each) => each.finding.id === finding.id);
      if (card) return card;
      const pick = () => {
        app.selection = { place: finding.places[0], finding: finding.id, access: finding.access };
        followSelection();
        openTab(finding.tab);
      };
      const help = () => fill(editBox, manualView(app.report, finding, closeBox));
      const fixes = finding.fixable && fixesView(app.report, settled, finding, applier);
      return { finding, el: findingCard(finding, pick, help, fixes) };
    });
    showSavings();
    fill(findings, cards.length ? cards.map(({ el }) => el) : empty(h("b.te-good", "✓ No findings")));
    followSelection(false);
  }

  /** @param {KernelReport | null} report */
  async function show(report) {
    latest = report;
    if (report) app.report = report;
    main.hidden = counts.hidden = pin.hidden = !report;
    exporter.hidden ||= !report;
    fill(
      notice,
      !report &&
        empty(
          "This page does not hold that configuration. ",
          button("Go back", () => controls.reset()),
        ),
    );
    const next = await report?.get("summary");
    if (!report || latest !== report) return;
    // Before anything changes, since each look at a changed page lays the whole notebook out afresh.
    const height = panel.offsetHeight;
    findings.scrollTop = 0;
    if (JSON.stringify(next.sources) !== JSON.stringify(summary?.sources)) {
      source = sourceView(next.sources, (row) => select({ place: row.places[0] }));
      fill(sourceBox, source);
    }
    summary = next;
    const problemOnShow = Object.entries(next.assumed).map(([name, length]) => [`extent ${name}`, length]);
    app.summary = {
      ...next,
      settings: { ...next.settings, ...Object.fromEntries(problemOnShow), edit: edits },
    };
    assumed.show(next.assumed);
    // Under other settings the element is in another thread and bank.
    app.selection = { ...app.selection, thread: null, bank: null };
    fill(editBox);
    exporter.textContent = `Export ${EXPORTED[summary.stages.find((name) => name in EXPORTED)] ?? "CUDA"}`;
    exporter.hidden = !summary.parts.includes("standalone");
    root.dataset.configuration = report.key;
    const [reached, launches] = summary.launches ?? [];
    const facts = [summary.settings.target, summary.sources[0].file].filter(Boolean);
    if (summary.caveat) facts.push("never run on this hardware, and times are unfitted");
    if (reached < launches) facts.push(`these arguments reach ${reached} of its ${launches} launches`);
    fill(heading, data.name, h("span", facts.join(" · ")));
    fill(call, colored(summary.code, "python"));
    // Neither `settled` nor `machine` resolves if the controls move on first.
    const ifCurrent = (promise) =>
      new Promise((resolve) => promise.then((value) => latest === report && resolve(value)));
    settled = ifCurrent(
      new Promise((resolve) => setTimeout(resolve, host.live && !report.has("machine") ? SETTLE : 0)),
    );
    app.machine = ifCurrent(settled.then(() => report.get("machine")));
    known = null;
    verdict.wait();
    (report.has("verdict") ? Promise.resolve() : settled).then(() => latest === report && verdict.show());
    showFigures(true);
    showFindings([]);
    if (host.live && panel.firstChild) {
      // The findings are painted first, since a tab takes longer to draw than they do.
      followTab = () => {};
      await ifCurrent(new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
    }
    openTab(!panel.dataset.tab && !host.kept?.tab && hasTab("Errors") ? "Values" : tab, height);
    const machine = await app.machine;
    const before = JSON.stringify(summary.findings);
    if (!machine.error) summary = { ...summary, ...machine };
    showFigures(false);
    if (JSON.stringify(summary.findings) !== before) showFindings(cards);
    if (machine.error && !machine.absent && summary.figures.length)
      fill(notice, h("div.te-note", `No figures from ${summary.chip.allocator}: ${machine.error}`));
    if (!summary.findings.some(({ cost, fixable }) => cost && fixable)) return;
    const savings = await ifCurrent(report.get("savings"));
    if (savings.error) return;
    const isReordered =
      `${savings.findings.map(({ id }) => id)}` !== `${summary.findings.map(({ id }) => id)}`;
    summary = { ...summary, findings: savings.findings };
    if (isReordered) showFindings(cards);
    verdict.show(savings.advice);
  }

  /** @param {KernelReport | null} pinned */
  async function showPinned(pinned) {
    const hasMoved = root.dataset.configuration !== latest?.key; // and so `show` is about to draw the tab
    [app.pinned, pinnedFigures] = [pinned, null];
    pin.setAttribute("aria-pressed", `${Boolean(pinned)}`);
    pin.textContent = pinned ? "Unpin" : "Pin";
    if (!hasMoved) {
      openTab(tab);
      verdict.show();
    }
    for (const name of ["summary", "machine"]) {
      const part = await pinned?.get(name);
      if (app.pinned !== pinned) return;
      pinnedFigures = part?.figures ?? pinnedFigures;
      if (summary) showFigures(isPending);
    }
  }

  function showState(state, report, pinned) {
    edits = state.edits;
    controls.show(state);
    const follow = host.live && (() => change({ follow: true }));
    fill(edited, state.edit && editNotice(state.edit, follow, () => openTab("Compare")));
    if (report !== latest) show(report);
    if (pinned !== app.pinned) showPinned(pinned);
  }

  const pin = button(
    "Pin",
    () => {
      const pinned = app.pinned ? null : app.report;
      if (host.live) change({ pin: pinned?.key ?? null });
      else showPinned(pinned);
    },
    {
      title: "Keep this configuration, to compare others with it",
      disabled: data.state && !host.live ? "" : null,
    },
  );

  const exporter = button(
    "Export CUDA",
    async () => {
      const { name, text, error } = await app.report.get("standalone");
      if (error) return fill(notice, h("div.te-note", error));
      download(name, text);
    },
    { title: "Download one file that needs no other" },
  );

  const main = h(
    "div.te-stack.te-main",
    verdict,
    figures,
    h("div.te-overview", h("div", sourceBox, verdict.heatNote), findings),
    editBox,
    h("div.te-tabbar", tabs, chips),
    panel,
    h(
      "div.te-footer",
      call,
      copyButton("Copy call", () => summary.code),
    ),
  );
  controls = data.state ? notebookControls(host, change) : storedControls(data, show);
  if (data.state) followStates(data, host, showState);
  root.classList.add("te-explorer");
  root.addEventListener("keydown", ({ key }) => key === "Escape" && select({}));
  fill(
    root,
    h(
      "div.te-stack",
      h("div.te-header", heading, counts, pin, exporter),
      edited,
      controls,
      assumed,
      notice,
      main,
    ),
  );
}
