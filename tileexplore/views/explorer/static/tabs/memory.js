// The Memory tab: how global accesses coalesce, the map of shared memory, and what limits occupancy.

import { key, legend } from "../../../static/controls.js";
import { caption, fill, h } from "../../../static/dom.js";
import { count, tuple } from "../../../static/numbers.js";
import { chosen, lineOf, pressable, size, table, whenReady, whole } from "../parts/parts.js";

const ROLES = {
  ring: "pipeline stages",
  user: "te.shared",
  store: "staging for a store",
  conversion: "layout conversion",
  barriers: "mbarriers",
};
const percent = (share) => `${100 * share}%`;
const meter = (share, isBad) =>
  h("span.te-meter", h(isBad ? "i.te-low" : "i", { style: `width: ${percent(Math.min(share, 1))}` }));

/**
 * One warp's worst instruction: each sector that it touches, and the bytes of it that a lane wants.
 * @param {App} app
 */
function sectorPicture(app, { worst, sectors: total, bytes, places, name, instruction }, sectorBytes) {
  if (total === 0) return h("div.te-note", "With these arguments it moves nothing.");
  if (!worst)
    return h(
      "div.te-note",
      instruction === "tma"
        ? "TMA moves whole rows of the tile, so there are no lanes to draw."
        : total === null
          ? "Its addresses depend on data, so they cannot be predicted."
          : "Data picks its rows, so there are no lanes to draw. The count takes the rows to differ.",
    );
  const sectors = new Map();
  for (const [lane, address, ...element] of [...worst.lanes].sort((a, b) => a[1] - b[1])) {
    const [sector, thread] = [Math.floor(address / sectorBytes), worst.warp * app.summary.chip.lanes + lane];
    const style = `left: ${percent(address / sectorBytes - sector)}; width: ${percent(bytes / sectorBytes)}`;
    const el = h(
      "b",
      {
        style,
        role: "button",
        "aria-pressed": `${thread === app.selection.thread}`,
        title: `lane ${lane}: ${name}${tuple(element)}, byte ${whole(address)}`,
        onclick: () => app.select({ place: places[0], thread }),
      },
      bytes >= 8 && `${lane}`,
    );
    sectors.set(sector, [...(sectors.get(sector) ?? []), el]);
  }
  const boxes = [...sectors].map(([sector, lanes], k) =>
    h(k && !sectors.has(sector - 1) ? "span.te-sector.te-apart" : "span.te-sector", lanes),
  );
  return h(
    "div.te-stack",
    h(
      "div",
      `One ${instruction} of warp ${worst.warp}, the worst, touches `,
      h(worst.sectors > worst.ideal ? "b.te-bad" : "b.te-good", count(worst.sectors, "sector")),
      worst.sectors > worst.ideal ? ` where ${worst.ideal} would do.` : ", which is the fewest possible.",
    ),
    h("div.te-sectors", { role: "group", "aria-label": "sectors" }, boxes),
    legend(
      key("var(--te-c0)", "bytes that a lane wants"),
      key("hatch", `the rest of a ${sectorBytes}-byte sector: moved, and wasted`),
      h("span.te-note", "⋯ a jump in address"),
    ),
  );
}

/** @param {App} app */
function coalescing(app, { accesses, sectorBytes }) {
  const box = h("div");
  let shown = null;
  const used = (access) => (access.sectors ? access.ideal / access.sectors : null);
  const list = table(
    "global accesses",
    [
      ["line", (access) => lineOf(access.places[0]), "number"],
      ["tensor", (access) => access.name, "name"],
      ["access", (access) => access.kind],
      ["instruction", (access) => access.instruction, "name"],
      [
        "sectors, in all blocks",
        (access) => (access.sectors === null ? "?" : whole(access.sectors)),
        "number",
      ],
      ["ideal", (access) => (access.ideal === null ? "?" : whole(access.ideal)), "number"],
      [
        "bytes used",
        (access) => {
          const share = used(access);
          return share !== null && [meter(share, share < 0.8), ` ${Math.round(100 * share)}%`];
        },
        "short",
      ],
    ],
    accesses,
    (access) => {
      shown = access;
      app.select({ place: access.places[0] });
    },
  );
  const worstFirst = [...accesses].sort((a, b) => (used(a) ?? 1) - (used(b) ?? 1));
  const el = h("div.te-stack", h("div", caption("Global memory", "predicted"), list), box);
  const follow = () => {
    shown = chosen(worstFirst, app.selection, () => false, shown);
    list.mark(shown, (access) => access.places.includes(app.selection.place));
    fill(box, shown && sectorPicture(app, shown, sectorBytes));
  };
  return Object.assign(el, { follow });
}

/** @param {App} app */
function sharedMap(app, { name, bytes, limit, steps, buffers }, named) {
  const scale = 4 * bytes < limit ? bytes || 1 : Math.max(bytes, limit);
  const color = (buffer) => `var(--te-c${buffer.role === "barriers" ? 7 : buffers.indexOf(buffer) % 7})`;
  const pick = (buffer) => app.select({ place: buffer.places[0], tile: buffer.tile ?? undefined });
  const boxes = buffers.map((buffer) => {
    const style = `left: ${percent(buffer.offset / scale)}; width: ${percent(buffer.bytes / scale)}; top: min(${percent(buffer.first / steps)}, 100% - 14px); height: ${percent((buffer.last - buffer.first + 1) / steps)}; background: ${color(buffer)}`;
    const isWide = buffer.bytes / Math.max(buffer.stages.length, 1) / scale > 0.04;
    const labels =
      buffer.stages.length > 1 ? buffer.stages.map((_, k) => `${buffer.name}[${k}]`) : [buffer.name];
    return pressable(
      h(
        "div.te-buffer",
        { style, role: "button", "aria-label": buffer.name, title: `${buffer.name}: ${size(buffer.bytes)}` },
        labels.map((text) => h("span", isWide && text)),
      ),
      () => pick(buffer),
    );
  });
  const list = table(
    "shared buffers",
    [
      [
        "buffer",
        (buffer) =>
          h(
            "span.te-key",
            h("i", { style: `background: ${color(buffer)}` }),
            h("span.te-plain.te-name", buffer.name),
          ),
      ],
      ["for", (buffer) => ROLES[buffer.role] ?? buffer.role],
      ["type", (buffer) => buffer.type, "short"],
      ["line", (buffer) => lineOf(buffer.places[0]), "number"],
      ["offset", (buffer) => whole(buffer.offset), "number"],
      ["bytes", (buffer) => whole(buffer.bytes), "number"],
      ["padding", (buffer) => whole(buffer.padding), "number"],
    ],
    buffers,
    pick,
  );
  const wall =
    limit <= scale &&
    h("div.te-wall", { style: `left: calc(${percent(limit / scale)} - 2px)` }, h("span", "limit"));
  const detail = `${size(bytes)} of the ${size(limit)} that a block may have`;
  const el = h(
    "div.te-stack",
    h(
      "div",
      caption(named ? `Shared memory of ${name}` : "Shared memory", detail),
      buffers.length > 0 && [
        h("div.te-map", boxes, wall),
        h(
          "div.te-axis.te-note",
          h("span", "0"),
          h("span", "address across, lifetime down: buffers that are never live together may share bytes"),
          h("span", size(scale)),
        ),
      ],
    ),
    buffers.length > 0 && list,
  );
  const follow = () => {
    const { tile, place } = app.selection;
    const picked = buffers.find((buffer) => tile && buffer.tile === tile);
    list.mark(picked, (buffer) => buffer.places.includes(place));
    for (const [k, box] of boxes.entries())
      box.setAttribute(
        "aria-pressed",
        `${picked ? buffers[k] === picked : buffers[k].places.includes(place)}`,
      );
  };
  return Object.assign(el, { follow });
}

function occupancy(each, origin, named, sm) {
  const most = Math.max(...each.limits.filter(([name]) => name !== "blocks").map(([, blocks]) => blocks), 1);
  const takes = {
    registers: each.registers === null ? "not known yet" : `${each.registers} a thread (${origin})`,
    "shared memory": size(each.shared),
    threads: `${each.threads}`,
    blocks: `the ${sm}'s own limit`,
  };
  const binds = (name) => each.limited_by.includes(name);
  return h(
    "div",
    caption(
      named ? `Occupancy of ${each.name}` : "Occupancy",
      `${count(each.blocks, "block")} and ${each.warps} of ${each.max_warps} warps on one ${sm} (predicted): ${each.advice}`,
    ),
    table(
      "occupancy",
      [
        ["resource", ([name]) => (binds(name) ? h("b", name) : name)],
        ["a block takes", ([name]) => takes[name]],
        [
          `block limit per ${sm}`,
          ([name, blocks]) => [
            meter(blocks / most, binds(name)),
            ` ${blocks}`,
            binds(name) && h("span.te-bad", " ← the limit"),
          ],
          "short",
        ],
      ],
      each.limits,
    ),
  );
}

/** @type {Tab} */
export function memoryTab(root, app) {
  let sections = [];
  const follow = () => {
    for (const section of sections) section.follow();
  };
  const { report, machine } = app;
  whenReady(root, report.get("memory"), (data) => {
    const named = data.maps.length > 1;
    const limits = h("div.te-stack");
    const show = (part) =>
      part.occupancy &&
      fill(
        limits,
        part.occupancy.map((each) =>
          occupancy(each, part.spills ? part.chip.allocator : "predicted", named, part.chip.sm),
        ),
      );
    report
      .get("summary")
      .then(show)
      .then(() => machine)
      .then(show);
    const [global, maps] = [coalescing(app, data), data.maps.map((map) => sharedMap(app, map, named))];
    sections = [global, ...maps];
    follow();
    return h(
      "div.te-sections",
      data.maps.some((map) => map.bytes > map.limit) ? [maps, limits, global] : [global, maps, limits],
    );
  });
  return follow;
}
