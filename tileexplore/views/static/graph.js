// A left-to-right graph of dimensions, each able to show a value.
//
// graph({ name, headings, nodes, edges })
//   nodes: { id, column, label, detail, tone, step, gap }, in order from the top. A `step` is a transform,
//          not a dimension, and `gap` leaves room above a node.
//   edges: [from, to, tone]
// Columns other than `anchor` are arranged to keep edges short, by reordering too unless `keepOrder`.
// gives an element with `show({ id: value }, [ids to flag])`.

import { h, svg } from "./dom.js";

const HEAD = 22;
const CHAR = 6.7;
const shorten = (text) => (text.length > 24 ? `${text.slice(0, 23)}…` : text);

function arrange(columns, edges, { anchor, keepOrder }, pitch) {
  const depth = (column) => column.reduce((total, node) => total + pitch(node), 0);
  const height = Math.max(...columns.map(depth));
  const placed = new Map();
  const order = [...columns.keys()].sort((a, b) => Math.abs(a - anchor) - Math.abs(b - anchor));
  for (const column of order.map((k) => columns[k])) {
    for (const node of column) {
      const ends = edges.flatMap(([a, b]) => (a === node.id ? [b] : b === node.id ? [a] : []));
      const known = ends.filter((id) => placed.has(id)).map((id) => placed.get(id));
      node.wish = known.length ? known.reduce((a, b) => a + b) / known.length : null;
    }
    const free = column.every((node) => node.wish === null);
    if (!free && !keepOrder) column.sort((a, b) => (a.wish ?? height) - (b.wish ?? height));
    // Push down past the node above, then back up from the lower edge.
    let y = free ? (height - depth(column)) / 2 : 0;
    for (const node of column) {
      y += node.gap ?? 0;
      const own = pitch(node) - (node.gap ?? 0);
      node.y = Math.max(y + own / 2, node.wish ?? 0);
      y = node.y + own / 2;
    }
    y = height;
    for (const node of column.toReversed()) {
      const own = pitch(node) - (node.gap ?? 0);
      node.y = Math.min(node.y, y - own / 2);
      y = node.y + own / 2 - pitch(node);
      placed.set(node.id, node.y);
    }
  }
  return height;
}

export function graph({ name, headings, nodes, edges, anchor = 0, keepOrder = false, spacing = 26 }) {
  const byId = new Map(nodes.map((node) => [node.id, { ...node }]));
  const columns = headings.map((_, k) => [...byId.values()].filter((node) => node.column === k));
  const tall = (node) => (node.step && node.detail ? 34 : 24);
  const height = arrange(columns, edges, { anchor, keepOrder }, (node) => tall(node) + 7 + (node.gap ?? 0));
  const needs = ({ step, label, detail = "", chars = 3 }) =>
    step
      ? CHAR * Math.max(shorten(label).length + 1, 0.9 * shorten(detail).length) + 14
      : CHAR * (label.length + 0.9 * detail.length + chars) + 24;
  let x = 2;
  const parts = columns.map((column, k) => {
    if (!column.length) return null;
    const width = Math.max(...column.map(needs));
    for (const node of column) Object.assign(node, { x, width, y: node.y + HEAD });
    const heading = svg("text.te-heading", { x: x + width / 2, y: 9 }, headings[k]);
    x += width + spacing;
    return heading;
  });
  for (const [from, to, tone] of edges) {
    const [a, b] = [byId.get(from), byId.get(to)];
    const [start, bend] = [a.x + a.width, b.x - spacing];
    const d = `M${start} ${a.y}H${bend}C${bend + spacing / 2} ${a.y} ${bend + spacing / 2} ${b.y} ${b.x} ${b.y}`;
    parts.push(svg("path", { d, style: `stroke: var(--te-${tone ?? "muted"})` }));
  }
  for (const node of byId.values()) {
    const { label, detail = "", width, step, tone = "muted" } = node;
    const box = svg("rect", { y: -tall(node) / 2, width, height: tall(node), rx: step ? 3 : 12 });
    node.value = svg("text.te-now", { x: width - 8 });
    const text = step
      ? [
          svg("text.te-name", { x: width / 2, y: detail ? -6 : 0 }, shorten(label)),
          svg("text.te-detail", { x: width / 2, y: 8 }, shorten(detail)),
        ]
      : svg("text", { x: 9 }, svg("tspan.te-name", label), svg("tspan.te-detail", { dx: 3 }, detail));
    const attributes = {
      transform: `translate(${node.x} ${node.y})`,
      style: `--tone: var(--te-${tone})`,
      "data-node": node.id,
    };
    node.el = svg(
      step ? "g.te-step" : "g",
      attributes,
      svg("title", node.help ?? `${label} ${detail}`),
      box,
      text,
      node.value,
    );
    parts.push(node.el);
  }
  const [width, full] = [x - spacing + 2, height + HEAD];
  const style = `max-width: ${width}px; min-width: ${0.72 * width}px`;
  const el = h(
    "div.te-graph",
    svg("svg", { viewBox: `0 0 ${width} ${full}`, style, role: "img", "aria-label": name }, parts),
  );
  const show = (values = {}, flagged = []) => {
    for (const node of byId.values()) {
      node.value.textContent = values[node.id] ?? "";
      node.el.classList.toggle("te-flagged", flagged.includes(node.id));
    }
  };
  return Object.assign(el, { show });
}
