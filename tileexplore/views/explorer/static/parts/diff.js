// The difference between two listings, as rows for code.js.

const CONTEXT = 3;
const MOST_ENTRIES = 25e6; // of the table of common lengths

// One new op renumbers every value after it, which is no change worth showing.
const gist = (row) =>
  row.text
    .trim()
    .replace(/\/\*[0-9a-f]+\*\//, "")
    .replace(/([%#][A-Za-z_]*?)_?\d+\b/g, "$1");

function aligned(before, after) {
  const [a, b] = [before.map(gist), after.map(gist)];
  const removed = (row) => ({ ...row, kind: "removed", margin: "−" });
  const added = (row) => ({ ...row, kind: "added", margin: "+" });
  if (a.length * b.length > MOST_ENTRIES) return [...before.map(removed), ...after.map(added)];
  const width = b.length + 1;
  const common = new Uint16Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      const at = i * width + j;
      common[at] = a[i] === b[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  const rows = [];
  for (let [i, j] = [0, 0]; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      rows.push(after[j++]);
      i++;
    } else if (j === b.length || (i < a.length && common[(i + 1) * width + j] >= common[i * width + j + 1]))
      rows.push(removed(before[i++]));
    else rows.push(added(after[j++]));
  }
  return rows;
}

/**
 * Gives { rows, added, removed }. If `folded`, long runs of equal lines shrink to one row.
 * @param {Row[]} before
 * @param {Row[]} after
 * @param {boolean} folded
 */
export function diff(before, after, folded) {
  const all = aligned(before, after);
  const count = (kind) => all.filter((row) => row.kind === kind).length;
  const rows = [];
  let hidden = 0;
  for (const [k, row] of all.entries()) {
    if (!folded || all.slice(Math.max(0, k - CONTEXT), k + CONTEXT + 1).some((near) => near.kind)) {
      hidden = 0;
      rows.push(row);
      continue;
    }
    if (hidden++) rows.pop();
    rows.push({ text: `⋯ ${hidden} unchanged`, places: [], kind: "gap" });
  }
  return { rows, added: count("added"), removed: count("removed") };
}
