// The explorer: one report on show, one selection, and the views that follow both.
//
// A selection has any of: place (a source line; see places.py), tile and access (ids), element with the
// shape that it indexes, thread and bank. A tab is `draw(root, app, memory)`, which gives the function that
// follows the selection. `memory` outlives moves of the controls.

import { h, fill } from "../../static/dom.js";
import { tuple } from "../../static/numbers.js";
import { button, copyButton, empty, reveal, lineOf } from "./parts.js";
import { colored } from "./code.js";
import { liveReports } from "./reports.js";
import { storedControls } from "./settings.js";
import { strip, sourceView, findingCard } from "./overview.js";
import { irTab } from "./ir.js";
import { layoutsTab } from "./layouts.js";
import { compareTab } from "./compare.js";

const TABS = { IR: irTab, Layouts: layoutsTab, Compare: compareTab };
const SETTLE = 120; // milliseconds without a move, before slow work is asked for

export function draw(root, data, host) {
  const app = { report: null, pinned: null, selection: {}, select, openTab, live: host.live };
  const memories = Object.fromEntries(Object.keys(TABS).map((name) => [name, {}]));
  const [heading, figures, sourceBox, findings] = [h("div.te-title"), h("div.te-strip"), h("div"), h("div.te-findings", { role: "list", "aria-label": "findings" })];
  const [tabs, chips, panel, call] = [h("div.te-tabs", { role: "tablist" }), h("div.te-selection", { role: "status", "aria-label": "selection" }), h("div.te-panel-body", { role: "tabpanel" }), h("code.te-call")];
  const notice = h("div");
  let [tab, summary, pinnedFigures, source, cards, controls, followTab] = ["IR", null, null, null, [], null, () => {}];

  function select(selection) {
    app.selection = selection;
    followSelection();
    followTab();
  }

  function followSelection() {
    const { place, tile, element, thread, bank } = app.selection;
    const [row] = source.mark(place);
    if (row !== undefined) source.show(row);
    for (const { el, finding } of cards) el.classList.toggle("te-on", finding.places.includes(place));
    const on = cards.filter(({ el }) => el.classList.contains("te-on"));
    if (on.length && !on.some(({ el }) => el.contains(document.activeElement))) reveal(findings, on[0].el);
    const facts = [["line", lineOf(place)], ["tile", tile?.split(" ")[0]], ["element", element && tuple(element)], ["thread", thread], ["bank", bank]];
    const known = facts.filter(([, value]) => value != null);
    fill(chips, known.map(([name, value]) => h("span", name, " ", h("b", `${value}`), " ")), known.length > 0 && button("×", () => select({}), { "aria-label": "Clear the selection" }));
  }

  function openTab(name) {
    tab = name in TABS ? name : tab;
    const names = Object.keys(TABS).filter((known) => known !== "Compare" || app.pinned);
    const focused = tabs.contains(document.activeElement);
    const onkeydown = ({ key }) => {
      const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[key];
      if (step) openTab(names[(names.indexOf(tab) + step) % names.length]);
    };
    fill(tabs, names.map((known) => h("button", { type: "button", role: "tab", "aria-selected": `${known === tab}`, tabindex: known === tab ? 0 : -1, onclick: () => openTab(known), onkeydown }, known)));
    if (focused) tabs.querySelector('[tabindex="0"]').focus();
    // The panel keeps its height while the next view is on its way, so that the notebook does not jump.
    const body = h("div");
    panel.style.minHeight = panel.dataset.tab === tab ? `${panel.offsetHeight}px` : "";
    panel.dataset.tab = tab;
    fill(panel, body);
    followTab = TABS[tab](body, app, memories[tab]);
  }

  function showOverview(pending) {
    fill(figures, summary.figures.length ? strip(summary.figures, pinnedFigures, pending, openTab) : empty("This configuration does not compile."));
    source.flag(summary.findings);
    cards = summary.findings.map((finding) => {
      const pick = () => {
        app.selection = { place: finding.places[0], access: finding.access };
        followSelection();
        openTab(finding.tab);
      };
      return { finding, el: findingCard(finding, pick) };
    });
    fill(findings, cards.length ? cards.map(({ el }) => el) : empty(h("b.te-good", "✓ No findings")));
    followSelection();
  }

  async function show(report) {
    app.report = report;
    main.hidden = !report;
    fill(notice, !report && empty("This page does not hold that configuration. ", button("Go back", () => controls.reset())));
    const next = await report?.get("summary");
    if (!report || app.report !== report) return;
    if (JSON.stringify(next.sources) !== JSON.stringify(summary?.sources)) fill(sourceBox, (source = sourceView(next.sources, (row) => select({ place: row.places[0] }))));
    summary = next;
    root.dataset.configuration = report.key;
    fill(heading, data.name, h("span", `${summary.settings.target} · ${summary.sources[0].file}`));
    fill(call, colored(summary.call, "python"));
    showOverview(true);
    openTab(tab);
    if (host.live && !report.has("machine")) await new Promise((resolve) => setTimeout(resolve, SETTLE));
    const machine = app.report === report && (await report.get("machine"));
    if (app.report !== report) return;
    if (!machine.error) summary = { ...summary, ...machine };
    showOverview(false);
    if (machine.error && !machine.absent && summary.figures.length) fill(notice, h("div.te-note", `No figures from ptxas: ${machine.error}`));
  }

  const pin = button("Pin", async () => {
    const pinned = (app.pinned = app.pinned ? null : app.report);
    pinnedFigures = pinned && summary.figures;
    pin.setAttribute("aria-pressed", Boolean(pinned));
    pin.textContent = pinned ? "Unpin" : "Pin";
    if (host.live) host.ask({ pin: pinned?.key ?? null });
    showOverview(false);
    openTab(tab === "Compare" ? "IR" : tab);
    const machine = await pinned?.get("machine");
    if (pinned && app.pinned === pinned && !machine.error) (pinnedFigures = machine.figures), showOverview(false);
  }, { title: "Keep this configuration, to compare others with it" });

  const exporter = button("Export CUDA", async () => {
    const { name, text, error } = await app.report.get("standalone");
    if (error) return fill(notice, h("div.te-note", error));
    const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10000);
  }, { title: "Download one .cu file that needs no header" });

  const main = h("div.te-stack", figures, h("div.te-overview", sourceBox, findings), h("div.te-tabbar", tabs, chips), panel, h("div.te-footer", call, copyButton("Copy call", () => summary.call)));
  if (host.live) liveReports(data.state, host, show);
  else controls = storedControls(data, show);
  root.classList.add("te-explorer");
  root.addEventListener("keydown", ({ key }) => key === "Escape" && select({}));
  fill(root, h("div.te-stack", h("div.te-header", heading, pin, exporter), controls, notice, main));
}
