// What can be done about a finding. Each fix has been compiled, and found to help.

import { h, fill } from "../../static/dom.js";
import { button, copyButton } from "./parts.js";

function editView({ line, old, new: lines }) {
  const rows = (texts, sign, kind) => texts.map((text) => h(`div.te-${kind}`, `${sign} ${text}`));
  return h(
    "div.te-edit",
    { hidden: true },
    h("div.te-note", `Make this change at line ${line}, and run the kernel's code again.`),
    h("div.te-edit-lines", rows(old, "−", "removed"), rows(lines, "+", "added")),
    lines.length > 0 && copyButton("Copy", () => lines.join("\n")),
  );
}

// `applier.apply(finding, k, fix)` moves the controls, if `applier.can(fix)`.
export function fixesView(report, settled, finding, applier) {
  const el = h("div.te-fixes", h("div.te-note", "Trying fixes…"));
  function row(fix, k) {
    const edit = fix.edit && editView(fix.edit);
    const can = edit || applier.can(fix);
    const apply = () => (edit ? (edit.hidden = !edit.hidden) : applier.apply(finding, k, fix));
    const action = button("Apply fix", apply, {
      disabled: !can && "",
      title: !can ? "This page does not hold that configuration" : edit && "Shows the edit to make",
    });
    action.classList.toggle("te-primary", k === 0);
    return h(
      "div.te-fix",
      h("div.te-fix-head", action, h("span", fix.description)),
      edit,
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
