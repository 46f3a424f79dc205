// The Layouts tab: every tile, why it got its layout, and the picture of the chosen one.

import { drawDescriptor } from "../../../static/descriptor.js";
import { drawDistribution } from "../../../static/distribution.js";
import { h } from "../../../static/dom.js";
import { chosen, copyButton, empty, lineOf, table, whenReady } from "../parts/parts.js";

/** @type {Tab} */
export function layoutsTab(root, app) {
  let follow = () => {};
  whenReady(root, app.report.get("layouts"), ({ tiles }) => {
    if (!tiles.length) return empty("This kernel has no tiles.");
    const box = h("div");
    /** @type {Data} */
    let shown = null;
    /** @type {{ select(wanted: Data): void } | null} */
    let picture = null;
    const pick = (tile, more) =>
      app.select({
        place: tile.places.includes(app.selection.place) ? app.selection.place : tile.places[0],
        tile: tile.id,
        ...more,
      });
    const list = table(
      "tiles",
      [
        ["tile", (tile) => tile.name, "name"],
        ["in", (tile) => tile.space],
        ["type", (tile) => tile.type, "short"],
        ["line", (tile) => lineOf(tile.places[0]), "number"],
        ["why it has its layout", (tile) => tile.reason],
      ],
      tiles,
      (tile) => {
        const { element, thread, shape } = app.selection;
        open(tile);
        pick(tile, `${shape}` === `${tile.shape}` ? { element, shape } : { thread });
      },
    );
    function point() {
      const { element, thread, shape, tile } = app.selection;
      if (element && `${shape}` === `${shown.shape}`)
        picture?.select({ element, thread: tile === shown.id ? thread : null });
      else picture?.select(thread != null && shown.space === "registers" ? { thread } : null);
    }
    function open(tile) {
      if (tile === shown) return;
      [shown, picture] = [tile, null];
      whenReady(box, app.report.get(`picture/${tiles.indexOf(tile)}`), (data) => {
        const el = h("div");
        const onSelect = (at) =>
          pick(tile, at && { element: at.element, shape: tile.shape, thread: at.thread, bank: at.bank });
        picture = (
          tile.space === "registers" && data.kind !== "descriptor" ? drawDistribution : drawDescriptor
        )(el, { ...data, title: `${tile.name}, in ${tile.space}` }, { onSelect });
        point();
        const encoding =
          data.ck &&
          h(
            "details",
            h("summary", "As a Composable Kernel encoding"),
            h("pre", data.ck),
            copyButton("Copy encoding", () => data.ck),
          );
        return h("div.te-stack", el, h("div.te-note.te-layout", tile.layout), encoding);
      });
    }
    follow = () => {
      open(chosen(tiles, app.selection, (tile) => tile.id === app.selection.tile, shown));
      list.mark(shown, (tile) => tile.places.includes(app.selection.place));
      point();
    };
    follow();
    return h("div.te-stack", list, box);
  });
  return () => follow();
}
