// What can be done about a finding. Each fix has been compiled, and found to help.

import { fill, h } from "../../static/dom.js";
import { button, copyButton } from "./parts/parts.js";

// A fix that only the user can make, since it is in their source.
export function editView({ line, old, new: lines }, onClose) {
  const rows = (texts, sign, kind) => texts.map((text) => h(`div.te-${kind}`, `${sign} ${text}`));
  const advice = h("div", h("b", `Make this change at line ${line}`), ", and run the kernel's code again.");
  const copy = lines.length > 0 && copyButton("Copy", () => lines.join("\n"));
  return h(
    "div.te-edit",
    h("div.te-header", advice, copy, button("Close", onClose)),
    h("div.te-edit-lines", rows(old, "−", "removed"), rows(lines, "+", "added")),
  );
}

/**
 * `applier.apply(finding, k, fix)` moves the controls or shows the edit, if `applier.can(fix)`.
 * @param {KernelReport} report
 * @param {Promise<unknown>} settled
 * @param {Data} finding
 * @param {{ can(fix: Data): boolean, apply(finding: Data, k: number, fix: Data): void }} applier
 */
export function fixesView(report, settled, finding, applier) {
  const el = h("div.te-fixes", h("div.te-note", "Trying fixes…"));
  function row(fix, k) {
    const can = applier.can(fix);
    const title = can ? fix.edit && "Shows the edit to make" : "This page does not hold that configuration";
    const action = button("Apply fix", () => applier.apply(finding, k, fix), { disabled: !can && "", title });
    action.classList.toggle("te-primary", k === 0);
    return h(
      "div.te-fix",
      h("div.te-fix-head", action, h("span", fix.description)),
      h("div.te-note", `${fix.gain[0].toUpperCase()}${fix.gain.slice(1)}. Cost: ${fix.cost}.`),
    );
  }
  settled
    .then(() => report.get(`fixes/${finding.id}`))
    .then(({ fixes, error, absent }) =>
      fill(el, error ? !absent && h("div.te-note", error) : fixes.map(row)),
    );
  return el;
}
