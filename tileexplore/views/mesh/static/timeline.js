// The timeline: a group of tracks for each rank, and arrows from signals to the waits that they end.

import { key, legend, readout } from "../../static/controls.js";
import { caption, fill, h, svg } from "../../static/dom.js";
import { clamp, count, range } from "../../static/numbers.js";
import { ticks, time } from "./words.js";

const [WIDTH, LEFT, RIGHT] = [860, 50, 12];
const TRACKS = ["computing", "sending", "waiting"];
const COLORS = ["blue", "orange", "purple"];
const MOST_ARROWS = 64; // past this, with nothing chosen, only one rank's are drawn
const MOST_DRAWN = 600;

// A line that ends in a head. It needs no marker, whose id would clash between views.
export function arrow(kind, x0, y0, x1, y1, size = 6) {
  const angle = Math.atan2(y1 - y0, x1 - x0);
  const barb = (offset) => `${x1 - size * Math.cos(angle + offset)},${y1 - size * Math.sin(angle + offset)}`;
  const shaft = `M${x0},${y0}L${x1},${y1}`;
  return svg(
    `g.te-mesh-arrow.${kind}`,
    svg("path.te-mesh-halo", { d: shaft }),
    svg("path.te-mesh-shaft", { d: shaft }),
    svg("path.te-mesh-head", { d: `M${x1},${y1}L${barb(0.45)}L${barb(-0.45)}Z` }),
  );
}

// Calls back with each run's first bin, length, blocks and site.
function eachRun(runs, callback) {
  for (let k = 0, at = 0; k < runs.length; at += runs[k], k += 3) callback(at, ...runs.slice(k, k + 3));
}

export function drawTimeline(root, data, state) {
  const { sites, end, bins, launches, lanes } = data;
  const total = launches.length;
  const track = total <= 4 ? 12 : total <= 8 ? 9 : total <= 16 ? 6 : 4;
  const [band, pitch] = [Math.ceil(track / 2), Math.ceil(track / 2) + 3 * track + (total <= 16 ? 9 : 3)];
  const x = (micro) => LEFT + (micro / end) * (WIDTH - LEFT - RIGHT);
  const y = (rank, row) => rank * pitch + 2 + band + row * track;
  const line = readout("Point at a rank's tracks. Click them to draw only that rank's arrows.");
  let most = 1;
  for (const runs of lanes.flat())
    eachRun(runs, (_, __, blocks) => {
      most = Math.max(most, blocks);
    });

  function tracksOf(rank) {
    const box = (from, to) => ({
      x: x(from),
      y: y(rank, 0) - band,
      width: x(to) - x(from),
      height: band - 1,
    });
    const areas = lanes.map((byRank, row) => {
      let d = "";
      eachRun(byRank[rank], (at, length, blocks) => {
        const [from, to] = [at, at + length].map((bin) => x((bin * end) / bins).toFixed(1));
        const tall = ((track - 0.5) * (0.3 + (0.7 * blocks) / most)).toFixed(1);
        if (blocks) d += `M${from},${y(rank, row + 1)}v-${tall}H${to}v${tall}Z`;
      });
      return svg("path", { d, fill: `var(--te-${COLORS[row]})`, "data-track": TRACKS[row] });
    });
    return svg(
      "g",
      svg("rect.te-mesh-lane", { ...box(0, end), height: band + 3 * track }),
      svg("text", { x: LEFT - 5, y: y(rank, 1.5) + 1, "text-anchor": "end" }, `rank ${rank}`),
      launches[rank].map(([, asked, start, stop]) => [
        svg("rect.te-mesh-launching", box(asked, start)),
        svg("rect.te-mesh-running", box(start, stop)),
      ]),
      areas,
    );
  }

  const marks = ticks(end, 9);
  const [arrows, cursor] = [svg("g"), svg("path.te-mesh-cursor")];
  const chosen = svg("path.te-mesh-chosen");
  const picture = svg(
    "svg.te-mesh-plot",
    { viewBox: `0 0 ${WIDTH} ${total * pitch}`, tabindex: 0, role: "application", "aria-label": "timeline" },
    range(total).map(tracksOf),
    marks.map((at) => svg("path.te-mesh-rule", { d: `M${x(at)},0V${total * pitch}` })),
    chosen,
    arrows,
    cursor,
  );
  const anchor = (at) => (x(at) > WIDTH - 24 ? "end" : "middle");
  const axis = svg(
    "svg.te-mesh-plot.te-mesh-axis",
    { viewBox: `0 0 ${WIDTH} 14` },
    marks.map((at) => svg("text", { x: x(at), y: 10, "text-anchor": anchor(at) }, at ? time(at) : "0")),
  );

  /** @type {number[] | null} */
  let place = null;
  function point(at) {
    place = at;
    if (!at) {
      cursor.setAttribute("d", "");
      return line.set();
    }
    const [rank, bin] = at;
    const now = ((bin + 0.5) * end) / bins;
    const onLine = (site) => (sites[site]?.line ? ` (${sites[site].name}, line ${sites[site].line})` : "");
    cursor.setAttribute("d", `M${x(now)},${rank * pitch}v${pitch}`);
    const facts = [];
    const [site, , start, , tiles] =
      launches[rank].find(([, asked, , stop]) => asked <= now && now < stop) ?? [];
    if (site == null) facts.push("has finished");
    else {
      const what = tiles ? `a grid of ${count(tiles, "tile")}` : `the ${sites[site].name}`;
      facts.push(`${now < start ? "launching" : "in"} ${what}, line ${sites[site].line}`);
    }
    for (const [row, byRank] of lanes.entries())
      eachRun(byRank[rank], (first, length, blocks, site) => {
        if (!blocks || bin < first || bin >= first + length) return;
        facts.push([TRACKS[row] + (row ? onLine(site) : ""), count(blocks, "block")]);
      });
    line.set(["rank", rank], ["at", time(now)], ...facts);
  }
  const follow = (event) => {
    const box = picture.getBoundingClientRect();
    const [across, down] = [event.clientX - box.left, event.clientY - box.top].map(
      (v) => (v * WIDTH) / box.width,
    );
    const bin = Math.floor(((across - LEFT) / (WIDTH - LEFT - RIGHT)) * bins);
    point([clamp(Math.floor(down / pitch), 0, total - 1), clamp(bin, 0, bins - 1)]);
  };
  picture.onpointermove = follow;
  const pick = () => place && state.set({ rank: state.rank === place[0] ? null : place[0], pair: null });
  picture.onclick = (event) => {
    follow(event);
    pick();
  };
  picture.onpointerleave = picture.onblur = () => point(null);
  picture.onkeydown = (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    const far = event.shiftKey ? 32 : 4;
    if (step && !place) point([0, 0]);
    else if (step && place)
      point([clamp(place[0] + step[0], 0, total - 1), clamp(place[1] + far * step[1], 0, bins - 1)]);
    else if (event.key === "Enter" || event.key === " ") pick();
    else return;
    cursor.scrollIntoView({ block: "nearest" });
    event.preventDefault();
    event.stopPropagation();
  };

  const note = h("span.te-note");
  const sample = (kind, text) =>
    h("span.te-key", svg("svg", { width: 26, height: 12 }, arrow(kind, 1, 6, 25, 6)), text);
  fill(
    root,
    caption(
      "Predicted timeline",
      `a bar's height is its count of blocks, up to ${most.toLocaleString("en")}`,
    ),
    h("div.te-mesh-scroll", axis, picture),
    legend(
      key("var(--te-line)", "launching"),
      key("var(--te-muted)", "launched"),
      TRACKS.map((name, row) => key(`var(--te-${COLORS[row]})`, row === 1 ? "sending or fetching" : name)),
      sample("te-mesh-stalled", "signal that ends a wait"),
      sample("te-mesh-early", "signal that came in time"),
      sample("te-mesh-data", "data, first sent to last landed"),
      note,
    ),
    line,
  );

  return () => {
    const isFew = state.pair || state.rank != null || data.arrows.length <= MOST_ARROWS;
    const rank = state.rank ?? (isFew ? null : 0);
    const isOnRow = (...at) => state.row == null || at.some((site) => sites[site].rows.includes(state.row));
    const joins = (from, to) =>
      state.pair ? from === state.pair[0] && to === state.pair[1] : rank == null || to === rank;
    const signals = data.arrows.filter(
      ([from, to, site, , , wait]) => joins(from, to) && isOnRow(site, wait),
    );
    const isData = (site) => ["put", "get", "load", "store", "collective"].includes(sites[site].kind);
    const wantsData = state.pair || state.row != null || state.rank != null;
    const transfers = data.flows.filter(
      ([from, to, site]) => wantsData && isData(site) && joins(from, to) && isOnRow(site),
    );
    const link = (kind, [from, to, , sent, seen], row) =>
      arrow(kind, x(sent), y(from, 1.5), x(seen), y(to, row), total > 16 ? 4 : 6);
    fill(
      arrows,
      transfers.slice(0, MOST_DRAWN).map((flow) => link("te-mesh-data", flow, 1.5)),
      signals
        .slice(0, MOST_DRAWN)
        .map((each) => link(each[6] ? "te-mesh-stalled" : "te-mesh-early", each, 2.6)),
    );
    const isCut = Math.max(transfers.length, signals.length) > MOST_DRAWN;
    note.textContent = state.pair
      ? `Arrows from rank ${state.pair[0]} to rank ${state.pair[1]}.`
      : rank == null
        ? ""
        : `Arrows into rank ${rank}${isCut ? `: the first ${MOST_DRAWN}` : ""}.`;
    chosen.setAttribute("d", state.rank == null ? "" : `M2,${state.rank * pitch + 2}v${band + 3 * track}`);
  };
}
