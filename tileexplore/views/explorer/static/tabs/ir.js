// The IR tab: one stage, any two side by side, or what a pass changed.

import { choice, key, legend, toolbar } from "../../../static/controls.js";
import { fill, h } from "../../../static/dom.js";
import { count } from "../../../static/numbers.js";
import { code, ROW, rowsOf } from "../parts/code.js";
import { diff } from "../parts/diff.js";
import { button, lineOf, menu, whenReady } from "../parts/parts.js";

export const listingOf = (report, stage) => report.get(`listing/${stage.toLowerCase()}`);
export const waitingFor = (stage) =>
  ["PTX", "SASS", "AMDGCN", "XE"].includes(stage) ? "Compiling…" : "Working…";
export const diffLegend = ({ added, removed }) =>
  legend(
    key("color-mix(in srgb, var(--te-green) 30%, transparent)", `+ ${added} added`),
    key("color-mix(in srgb, var(--te-orange) 30%, transparent)", `− ${removed} removed`),
    h("span.te-note", "Values that were only renumbered count as unchanged."),
  );

/**
 * `memory` outlives the pane, so that a move of a slider keeps the reader's stage and position.
 * @param {App} app
 */
function pane(app, memory, help) {
  const [body, matches] = [h("div.te-listing"), h("span.te-matches")];
  let next = 0;
  /** @type {Listing | null} */
  let listing = null;
  let found = [];
  function follow(scroll = true) {
    found = listing?.mark(app.selection.place) ?? [];
    next = 0;
    const step = () => {
      next = (next + 1) % found.length;
      listing?.show(found[next]);
    };
    fill(
      matches,
      listing &&
        app.selection.place && [
          `${count(found.length, "line")} from line ${lineOf(app.selection.place)}`,
          found.length > 1 && button("Next", step),
        ],
    );
    if (scroll && listing && found.length && !found.some(listing.inSight)) listing.show(found[0]);
  }
  async function load() {
    const { stage } = memory;
    let opens = 0;
    /** @type {number | null} */
    let start = null;
    listing = /** @type {Listing | null} */ (null); // until the part comes
    await whenReady(
      body,
      listingOf(app.report, stage),
      (part) => {
        listing = code(`${stage} listing`, rowsOf(part), stage.toLowerCase(), (row) => {
          const name = row.text.match(/^\s*(?:%.*? = )?([\w.]+)/)?.[1] ?? "";
          fill(help, Object.hasOwn(part.help ?? {}, name) && [h("b.te-name", name), " ", part.help[name]]);
          app.select({ place: row.places[0] });
        });
        opens = part.opens;
        const el = listing;
        el.onscroll = () => {
          if (el.isConnected) memory.top = el.scrollTop === start ? null : el.scrollTop;
        };
        return listing;
      },
      waitingFor(stage),
    );
    // Until the reader scrolls, it opens at the launch, past the layouts and headers.
    if (memory.top == null) start = opens * ROW;
    if (listing) listing.scrollTop = memory.top ?? start;
    follow(memory.top == null);
  }
  const choose = (stage) => {
    Object.assign(memory, { stage, top: null });
    load();
  };
  return { body, matches, choose, follow, load };
}

/** @param {App} app */
function stages(app, memories, bar, body) {
  const help = h(
    "div.te-note.te-help",
    "The margin gives each line's source line. Click a line to select that everywhere.",
  );
  const panes = memories.map((memory) => pane(app, memory, help));
  if (panes.length === 1) {
    fill(bar, choice("stage", app.summary.stages, memories[0].stage, panes[0].choose), panes[0].matches);
    fill(body, panes[0].body, help);
  } else {
    fill(bar);
    const side = (p, k) =>
      h(
        "div.te-stack",
        toolbar(menu(["left", "right"][k], app.summary.stages, memories[k].stage, p.choose), p.matches),
        p.body,
      );
    fill(body, h("div.te-pair", panes.map(side)), help);
  }
  for (const p of panes) p.load();
  return () => {
    for (const p of panes) p.follow();
  };
}

/** @param {App} app */
function passes(app, memory, bar, body) {
  /** @type {Listing | null} */
  let listing = null;
  const box = h("div");
  fill(
    bar,
    choice("show", ["changes", "all"], memory.show, (show) => {
      memory.show = show;
      load();
    }),
  );
  fill(body, box);
  const load = () =>
    whenReady(box, app.report.get("passes"), ({ passes: all }) => {
      const view = h("div.te-stack");
      const buttons = all.map((pass) =>
        button(pass.name, () => open(pass), {
          disabled: !pass.listing && "",
          title: pass.listing ? pass.help : "changes nothing here",
        }),
      );
      function open(pass) {
        memory.pass = pass.name;
        for (const [k, el] of buttons.entries()) el.setAttribute("aria-pressed", `${all[k] === pass}`);
        const before = all.slice(0, all.indexOf(pass)).findLast((other) => other.listing);
        const change = diff(
          before ? rowsOf(before.listing) : [],
          rowsOf(pass.listing),
          memory.show === "changes",
        );
        listing = code(`what ${pass.name} changed`, change.rows, "ir", (row) =>
          app.select({ place: row.places[0] }),
        );
        listing.mark(app.selection.place);
        fill(
          view,
          h("div", h("b", pass.name), " ", pass.help),
          h("div.te-listing.te-lower", listing),
          diffLegend(change),
        );
      }
      open(
        all.find((pass) => pass.name === memory.pass && pass.listing) ??
          all.slice(1).find((pass) => pass.listing) ??
          all[0],
      );
      const group = (stage) =>
        h(
          "span.te-passes",
          h("span.te-note", `${stage} IR`),
          buttons.filter((_, k) => all[k].stage === stage),
        );
      return h(
        "div.te-stack",
        h(
          "div.te-passes",
          { role: "group", "aria-label": "passes" },
          [...new Set(all.map((pass) => pass.stage))].map(group),
        ),
        view,
      );
    });
  load();
  return () => listing?.mark(app.selection.place);
}

/** @type {Tab} */
export function irTab(root, app, memory) {
  memory.mode ??= "one stage";
  memory.panes ??= [{ stage: app.summary.mainStage }, { stage: app.summary.stages.at(-1) }];
  memory.show ??= "changes";
  const [bar, body] = [h("div.te-toolbar.te-grow"), h("div.te-stack")];
  const modes = ["one stage", "side by side", ...(app.summary.parts.includes("passes") ? ["passes"] : [])];
  let follow;
  function open(mode) {
    memory.mode = mode;
    follow =
      mode === "passes"
        ? passes(app, memory, bar, body)
        : stages(app, memory.panes.slice(0, mode === "one stage" ? 1 : 2), bar, body);
  }
  fill(root, h("div.te-stack", toolbar(menu("view", modes, memory.mode, open, ""), bar), body));
  open(memory.mode);
  return () => follow();
}
