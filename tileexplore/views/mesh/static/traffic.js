// The traffic matrix, and the source lines behind it.

import { mix } from "../../static/colors.js";
import { choice, key, legend, readout } from "../../static/controls.js";
import { caption, fill, h } from "../../static/dom.js";
import { grid } from "../../static/grid.js";
import { count } from "../../static/numbers.js";
import { bytes } from "./words.js";

const KINDS = {
  puts: ["put"],
  gets: ["get"],
  loads: ["load"],
  stores: ["store"],
  collectives: ["collective"],
  flags: ["signal", "atomic", "wait", "read", "barrier"],
};
const ALL = "all data";

export function drawTraffic(root, data, state) {
  const { sites, flows } = data;
  const total = data.launches.length;
  const groupOf = (site) => Object.keys(KINDS).find((name) => KINDS[name].includes(sites[site].kind));
  const present = Object.keys(KINDS).filter((name) => flows.some((flow) => groupOf(flow[2]) === name));
  const kinds = present.filter((name) => name !== "flags").length > 1 ? [ALL, ...present] : present;
  const line = readout("Click a cell to light its arrows and lines.");
  const ramp = h("div");
  let kind = kinds[0];
  let sizes, most;

  function add() {
    const isCounted = (site) =>
      state.row != null
        ? sites[site].rows.includes(state.row)
        : groupOf(site) === kind || (kind === ALL && groupOf(site) !== "flags");
    const counted = sites.map((_, site) => isCounted(site));
    sizes = new Float64Array(total * total);
    for (const [from, to, site, , , size] of flows) if (counted[site]) sizes[from * total + to] += size;
    most = sizes.reduce((a, b) => Math.max(a, b), 0);
    const scale =
      "linear-gradient(90deg, color-mix(in srgb, var(--te-blue) 20%, var(--te-bg)), var(--te-blue))";
    const only = state.row != null && `line ${data.lines[state.row].line} only`;
    fill(ramp, legend(key("empty", "none"), most > 0 && key(scale, `up to ${bytes(most)}`), only));
  }

  function describe(at) {
    if (!at) return line.set();
    const sums = {};
    for (const [from, to, site, , , size, times] of flows) {
      if (from !== at[0] || to !== at[1]) continue;
      const [before, earlier] = sums[groupOf(site)] ?? [0, 0];
      sums[groupOf(site)] = [before + size, earlier + times];
    }
    const facts = Object.entries(sums).map(([name, [size, times]]) => [
      count(times, name === "flags" ? "flag access" : name.slice(0, -1)),
      bytes(size),
    ]);
    line.set(`rank ${at[0]} → ${at[1]}`, ...facts, !facts.length && "nothing crosses a link");
  }

  add();
  const matrix = grid({
    name: "traffic",
    rows: total,
    cols: total,
    chars: 7,
    maxHeight: 330,
    cellSize: Array(2).fill(Math.min(64, 330 / total)),
    cell(from, to, theme, labelled) {
      const size = sizes[from * total + to];
      if (!size) return { fill: theme.plain };
      return { fill: mix(theme.bg, theme.blue, 0.2 + (0.8 * size) / most), text: labelled && [bytes(size)] };
    },
    overlay(pen) {
      for (let first = 0; first < total && total > data.node && data.node > 1; first += data.node) {
        const ranks = Math.min(data.node, total - first);
        pen.boxes([[first, first, ranks, ranks]], pen.theme.muted, 0.5);
      }
      if (state.pair) pen.spot(state.pair);
    },
    onHover: (at) => describe(at ?? state.pair),
    onPick: (at) => state.set({ pair: at, row: null, rank: at?.[1] ?? null }),
  });
  const control = choice("", kinds, kind, (chosen) => {
    kind = chosen;
    state.set({ row: null });
  });
  control.setAttribute("aria-label", "kind of traffic");
  const detail = total > data.node && data.node > 1 ? "; a box is a node" : "";
  fill(
    root,
    caption("Traffic", `bytes from the row's rank to the column's${detail}`),
    kinds.length > 1 && control,
    matrix,
    ramp,
    line,
  );
  return () => {
    add();
    matrix.repaint();
    describe(state.pair);
  };
}

export function drawLines(root, data, state) {
  const { sites, lines, flows } = data;
  const stuck = new Set(data.deadlock.flatMap(({ site }) => sites[site].rows));
  const rows = lines.map(({ line, text }, row) => {
    const onclick = () => state.set({ row: state.row === row ? null : row, pair: null });
    const parts = [h("span.te-mesh-number", `${line}`), h("code", text), h("span.te-mesh-size")];
    return h("button.te-mesh-line", { type: "button", title: text, onclick }, parts);
  });
  const named = rows.map((el, k) => [
    lines[k].function !== lines[k - 1]?.function && h("div.te-note", `in ${lines[k].function}`),
    el,
  ]);
  fill(
    root,
    caption("Lines that communicate"),
    h("div.te-mesh-lines", rows.length ? named : "There are none."),
  );

  return () => {
    const sizes = lines.map(() => 0);
    const isChosen = ([from, to]) => !state.pair || (from === state.pair[0] && to === state.pair[1]);
    for (const flow of flows.filter(isChosen)) for (const row of sites[flow[2]].rows) sizes[row] += flow[5];
    const waits = new Set(data.arrows.filter(isChosen).flatMap((arrow) => sites[arrow[5]].rows));
    rows.forEach((el, row) => {
      el.setAttribute("aria-pressed", `${state.row === row}`);
      el.classList.toggle("te-mesh-lit", Boolean(state.pair && (sizes[row] || waits.has(row))));
      el.lastChild.textContent = stuck.has(row) ? "stuck" : sizes[row] ? bytes(sizes[row]) : "";
    });
  };
}
