// A finding's page of the manual, opened in place. See manual_page.py.

import { h } from "../../static/dom.js";
import { button, table, whenReady } from "./parts/parts.js";

const inline = (text) =>
  text
    .split(/(`[^`]*`|\*\*.*?\*\*)/)
    .map((piece, k) =>
      k % 2 === 0 ? piece : piece[0] === "`" ? h("code", piece.slice(1, -1)) : h("b", piece.slice(2, -2)),
    );

const BLOCKS = {
  heading: (text) => h("div.te-caption", inline(text)),
  paragraph: (text) => h("div", inline(text)),
  code: (text) => h("div.te-sample", text),
  list: (items) => items.map((text) => h("div", "• ", inline(text))),
  table: ([head, ...rows]) =>
    table(
      head[0],
      head.map((text, k) => [inline(text), (row) => inline(row[k] ?? "")]),
      rows,
    ),
};

/** @type {(report: KernelReport, finding: Data, onClose: () => void) => HTMLElement} */
export function manualView(report, { code, help }, onClose) {
  const body = h("div.te-manual", { role: "document", "aria-label": "manual", tabindex: 0 });
  whenReady(body, report.get(`manual/${code}`), ({ blocks }) =>
    blocks.map(([kind, content]) => BLOCKS[kind](content)),
  );
  const heading = h("div.te-caption", code, h("span", "In a terminal: ", h("span.te-name", help)));
  return h("div.te-edit", h("div.te-header", heading, button("Close", onClose)), body);
}
