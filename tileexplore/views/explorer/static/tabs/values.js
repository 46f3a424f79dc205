// The Values tab: what one block computes on each line and in each iteration, and the output's errors.

import { key, legend, readout, slider, toolbar } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { grid } from "../../../static/grid.js";
import { flat, tuple } from "../../../static/numbers.js";
import { ownership } from "../../../static/ownership.js";
import { plane } from "../../../static/plane.js";
import { errorMap } from "../parts/errors.js";
import { heat, numberText, unpacked } from "../parts/heat.js";
import { button, empty, lineNumber, problem, table, whole } from "../parts/parts.js";

const METHOD =
  "Values are the source's, from a replay of this block alone on the CPU. Threads and registers are the compiled kernel's.";

/** @type {Tab} */
export function valuesTab(root, app, memory) {
  const report = app.report;
  const [controls, listBox, heatBox, notice] = [toolbar(), h("div"), h("div.te-stack"), h("div")];
  /** @type {Data} */
  let shown = null;
  /** @type {Data} */
  let wanted = null;
  let [isAsking, point] = [false, () => {}];
  const sliders = new Map();
  const toNan = button("Go to the first NaN", () => move({ nan: true }));

  // One question at a time: when its answer comes, the latest wish is asked.
  async function ask(question) {
    wanted = question;
    if (isAsking) return;
    isAsking = true;
    root.setAttribute("aria-busy", "true");
    const data = await report.get(
      Object.keys(question).length ? `values/${JSON.stringify(question)}` : "values",
    );
    isAsking = false;
    if (wanted !== question) return ask(wanted);
    root.removeAttribute("aria-busy");
    if (data.error) {
      if (shown) drawControls();
      else fill(heatBox);
      return fill(notice, problem(data));
    }
    shown = data;
    const { launch, block, site, iterations } = data;
    wanted = { launch, block, site, iterations };
    memory.last = { report, question };
    fill(notice);
    drawControls();
    drawList();
    drawTile();
    if (data.element && root.isConnected && memory.moved !== question) pick(data.element);
    memory.moved = question;
  }
  const move = (changes) => {
    const { launch, block, site, iterations } = { ...shown, ...wanted };
    ask({ launch, block, site, iterations, ...changes });
  };

  // A slider that is being dragged must stay in the page, so each is kept for as long as its range holds.
  function drawControls() {
    const { launches, launch, grid: axes, block, loops } = shown;
    const kept = (id, name, count, at, onChange, text) => {
      const key = JSON.stringify([id, name, count]);
      if (!sliders.has(key)) sliders.set(key, slider(name, count, at, onChange, text));
      sliders.get(key).set(at);
      return count > 1 && sliders.get(key);
    };
    const wished = [
      kept("launch", "launch", launches, launch, (to) => ask({ launch: to })),
      ...axes.map(({ name, count }, k) =>
        kept([launch, k], `block ${name}`, count, block[k], (i) => move({ block: shown.block.with(k, i) })),
      ),
      ...loops.map(({ id, name, count, at, start, step }) =>
        kept(
          [launch, id, start, step],
          "iteration",
          count,
          at,
          (n) => move({ iterations: { ...shown.iterations, [id]: n } }),
          (n) => (name ? `${n}: ${name} = ${start + n * step}` : `${n}`),
        ),
      ),
      shown.hasNan && toNan,
    ].filter(Boolean);
    for (const child of [...controls.children]) if (!wished.includes(child)) child.remove();
    for (const [k, each] of wished.entries())
      if (controls.children[k] !== each) controls.insertBefore(each, controls.children[k] ?? null);
  }

  function drawList() {
    const scrolled = listBox.firstElementChild?.scrollTop ?? 0;
    const odd = (site) =>
      Object.entries(site.odd ?? {}).map(([name, n]) =>
        h(name === "−∞" ? "span" : "span.te-bad", `${whole(n)} ${name}${site.range ? "; " : " "}`),
      );
    const list = table(
      "values",
      [
        ["line", (site) => lineNumber(site.places.at(-1)), "number"],
        ["value", (site) => (site.isWrite ? `→ ${site.name}` : site.name), "name"],
        ["type", (site) => site.type, "short"],
        ["range", (site) => [odd(site), site.range ?? "not run"]],
      ],
      shown.sites,
      (site) => {
        move({ site: shown.sites.indexOf(site) });
        memory.place = site.places[0];
        app.select({ ...app.selection, place: site.places[0], tile: null, thread: null });
      },
    );
    fill(listBox, list);
    list.scrollTop = scrolled;
    list.mark(shown.sites[shown.site], (site) => site.places.includes(app.selection.place));
  }

  function pick(element) {
    const { places, shape } = shown.sites[shown.site];
    const thread = element && shown.holders && ownership(shown.holders).holder(element)?.thread;
    memory.place = places[0];
    app.select({ place: places[0], tile: shown.tile, ...(element?.length && { element, shape, thread }) });
  }

  function drawTile() {
    const site = shown.sites[shown.site];
    const where = `${site.type}, line ${lineNumber(site.places.at(-1))}, block ${shown.block.join(", ")}`;
    const verb = site.combine ? `This block's part of an atomic ${site.combine} on` : "Stored to";
    const name = site.isWrite ? `${verb} ${site.name}` : site.name;
    const heading = caption(name, [where, shown.note].filter(Boolean).join(". "));
    point = () => {};
    if (!shown.values)
      return fill(heatBox, heading, empty("This block does not reach this line in this iteration."));
    const [values, isBoolean] = [unpacked(shown.values), site.dtype === "bool"];
    const text = (value, digits) =>
      isBoolean ? (digits > 3 ? ["False", "True"] : "FT")[value] : numberText(value, digits);
    const exact = (value) => text(value, site.dtype === "f64" ? 16 : 7);
    if (!site.shape.length) return fill(heatBox, heading, h("div.te-readout", h("b", exact(values[0]))));

    const who = shown.holders && ownership(shown.holders);
    const colors = heat(values, isBoolean);
    const [box, axes, line] = [h("div"), toolbar(), readout("Point at an element. Click to keep it.")];
    const sheet = plane({
      lengths: site.shape,
      names: shown.names,
      limit: 256,
      folds: true,
      onChange: build,
    });
    const kept = () => (`${app.selection.shape}` === `${site.shape}` && app.selection.element) || null;
    function describe(element) {
      const holder = element && who?.holder(element);
      line.set(
        element && ["element", tuple(element)],
        element && ["value", exact(values[flat(element, site.shape)])],
        holder && ["thread", holder.thread],
        holder && ["register", holder.register],
        element && !holder && (shown.tile ? "in shared memory" : "no register holds it in this form"),
      );
    }
    function build() {
      const map = grid({
        ...sheet.gridOptions(),
        name: "values",
        chars: isBoolean ? 1 : 7,
        maxHeight: 390,
        cell(r, c, theme, labelled) {
          const element = sheet.index(r, c);
          if (!element) return null;
          const value = values[flat(element, site.shape)];
          return { ...colors.look(Number(value), theme), text: labelled && [text(value, 3)] };
        },
        overlay(pen) {
          const at = kept() && sheet.cell(kept() ?? []);
          if (at) pen.spot(at);
        },
        onHover: (at) => describe(sheet.under(at) ?? kept()),
        onPick: (at) => pick(sheet.under(at)),
      });
      fill(box, map);
      point = () => {
        if (kept() && sheet.reveal(kept())) return build();
        map.refresh();
        describe(kept());
      };
      if (!axes.contains(document.activeElement) || document.activeElement?.tagName !== "INPUT")
        fill(axes, sheet.controls());
    }
    build();
    point();
    const keys = legend(
      colors.keys,
      colors.odd.has("NaN") && key("var(--te-purple)", "NaN"),
      colors.odd.has("+∞") && key("var(--te-green)", "+∞"),
      colors.odd.has("−∞") && key("hatch", "−∞"),
    );
    fill(heatBox, h("div", heading, box), axes, keys, line);
  }

  // Under other settings the blocks differ, so an element of the output is followed to its new writer.
  function start() {
    const { last } = memory;
    const isAsked = last && Object.keys(last.question).length > 0;
    ask(last?.report === report || (isAsked && app.live) ? last.question : {});
  }

  const hasReference = app.summary.parts.includes("errors");
  const errors = hasReference && errorMap(app, memory, (output, element) => ask({ output, element }), start);
  fill(heatBox, empty("Replaying…"));
  fill(
    root,
    h(
      "div.te-stack.te-values",
      h("div.te-row", errors, listBox),
      notice,
      controls,
      heatBox,
      h("div.te-note", METHOD, !hasReference && " Give te.explore a reference= to see the output's errors."),
    ),
  );
  if (!hasReference) start();

  return () => {
    if (!shown) return;
    const { place } = app.selection;
    const isNew = place !== memory.place;
    memory.place = place;
    const here = shown.sites.filter((site) => site.places.includes(place));
    if (isNew && here.length && !here.includes(shown.sites[shown.site])) {
      const tiles = here.filter((site) => site.shape.length);
      move({ site: shown.sites.indexOf(tiles.at(-1) ?? here.at(-1)) });
    } else point();
  };
}
