// A running sweep: its plot, and below that the explorer of the point that was picked.

import { draw as drawExplorer } from "../../explorer/static/explorer.js";
import { h } from "../../static/dom.js";
import { mount } from "../../static/mount.js";
import { draw as drawPlot } from "./sweep.js";

/**
 * @param {HTMLElement} root
 * @param {Data} data
 * @param {Host} host
 */
export function draw(root, data, host) {
  const below = h("div.te-opened");
  let [number, hear, stop] = [-1, (_) => {}, () => {}];

  // The explorer's messages go by way of the sweep, under the number that it was opened with.
  function open(opened) {
    if (!opened || opened.number <= number) return;
    number = opened.number;
    stop();
    stop = mount(below, "", drawExplorer, opened.data, {
      live: host.live,
      ask: (body, how) => host.ask({ explorer: opened.number, body }, how),
      listen(callback) {
        hear = callback;
      },
      kept: host.kept,
      keep: host.keep,
    });
  }

  root.after(below);
  host.listen((message) => (message.explorer === number ? hear(message.body) : open(message.opened)));
  drawPlot(root, data, host);
  open(data.opened);
  if (host.live) host.ask({ opened: number }, { quiet: true }).then(open);
}
