// A sweep's plot. Python draws each frame (see plots.py); this shows it, and makes its points answer.

import { button, empty, menu, table } from "../../explorer/static/parts/parts.js";
import { choice, readout, toolbar } from "../../static/controls.js";
import { fill, h } from "../../static/dom.js";

const REACH = 18; // pixels from a point within which the pointer picks it

/**
 * @param {HTMLElement} root
 * @param {Data} data
 * @param {Host} host
 */
export function draw(root, data, host) {
  const [bar, phase, counts] = [h("span.te-progress", { role: "progressbar" }), h("span"), h("span.te-note")];
  const stop = button("Stop", () => {
    stop.disabled = true;
    fill(stop, "Stopping…");
    ask({ stop: true }, { urgent: true, quiet: true });
  });
  const [menus, picture, ring, notice] = [h("div"), h("div"), h("i.te-ring", { hidden: true }), h("div")];
  const [faultsTitle, faultsBox, method] = [h("summary"), h("div"), h("div.te-note")];
  const faults = h("details", { hidden: true }, faultsTitle, faultsBox);
  const facts = readout("");
  const plot = h(
    "div.te-plot",
    {
      role: "application",
      "aria-label": "plot",
      tabindex: 0,
      onpointermove,
      onpointerleave,
      onpointerdown,
      onclick,
      onkeydown,
    },
    picture,
    ring,
  );
  const opens = host.live && data.opens;
  let [menusShown, faultsShown] = ["", ""];
  /** @type {Data} */
  let frame = null;
  /** @type {Data} */
  let pointed = null;

  const complain = (error) => fill(notice, h("div.te-error", { role: "alert" }, error.message));
  const ask = (message, how) => host.ask(message, how).then(show, complain);
  const choose = (changes) =>
    host.live
      ? ask({ choose: changes })
      : show(data.frames.find((each) => each.choice.plot === changes.plot));

  function open(id, point) {
    if (!point.call) return;
    const done = () => fill(notice, h("div.te-note", opens && "Open below: ", h("code", point.call)));
    if (opens) host.ask({ open: id }).then(done, complain);
    else done();
  }

  function point(spot) {
    pointed = spot ?? null;
    ring.hidden = !spot;
    plot.style.cursor = spot ? "pointer" : "";
    if (spot) Object.assign(ring.style, { left: `${100 * spot[0]}%`, top: `${100 * spot[1]}%` });
    const shown = spot ? frame.points[spot[2]] : frame.best;
    const hint = opens ? "Click a point to explore it." : "Click a point for its call.";
    if (!shown)
      return facts.set(
        frame.spots.length > 0 &&
          "There is no best: none of these has passed a check. Point at one to see why.",
      );
    facts.set(
      [spot ? shown.problem : "best", shown.label],
      ...shown.facts,
      shown.status !== "ok" && ["status", shown.status],
      spot ? shown.note : hint,
    );
  }

  function nearest({ clientX, clientY }) {
    const box = plot.getBoundingClientRect();
    const [across, down] = [(clientX - box.x) / box.width, (clientY - box.y) / box.height];
    if (frame.cell) {
      const [width, height] = frame.cell;
      return frame.spots.find(
        ([x, y]) => Math.abs(x - across) <= width / 2 && Math.abs(y - down) <= height / 2,
      );
    }
    const distance = ([x, y]) => Math.hypot((x - across) * box.width, (y - down) * box.height);
    const found = frame.spots.reduce((a, b) => (distance(b) < distance(a) ? b : a), frame.spots[0]);
    return found && distance(found) <= REACH ? found : null;
  }

  function onpointermove(event) {
    if (frame) point(nearest(event));
  }
  function onpointerleave(event) {
    if (frame && event.pointerType === "mouse") point(null); // a finger leaves before its click
  }
  function onpointerdown(event) {
    if (event.pointerType !== "mouse" || !pointed) onpointermove(event);
  }
  // A click's own position is in whole pixels, and the points may have moved: it opens the one in the ring.
  function onclick() {
    if (pointed) open(pointed[2], frame.points[pointed[2]]);
  }
  function onkeydown(event) {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    const spots = [...new Map(frame?.spots.map((spot) => [spot[2], spot])).values()];
    const at = spots.findIndex((spot) => spot[2] === pointed?.[2]);
    if (step && spots.length) point(spots.at(at < 0 ? 0 : (at + step) % spots.length));
    else if (event.key === "Enter" && pointed) open(pointed[2], frame.points[pointed[2]]);
    else return;
    event.preventDefault();
  }

  // Menus and the table are rebuilt only when they change, since the reader may be using one.
  function showMenus({ menus: options, choice: chosen }) {
    const plots = host.live ? options.plot : data.frames.map((each) => each.choice.plot);
    const text = JSON.stringify([options, chosen]);
    if (text === menusShown) return;
    menusShown = text;
    const pick = (name, label, values) =>
      menu(label, values, chosen[name], (value) => choose({ [name]: value }));
    const isOfOne = ["configurations", "heat map"].includes(chosen.plot) && options.problem.length > 1;
    const hadFocus = menus.contains(document.activeElement);
    fill(
      menus,
      toolbar(
        choice("Plot", plots, chosen.plot, (value) => choose({ plot: value })),
        host.live &&
          chosen.plot === "heat map" && [pick("x", "across", options.x), pick("y", "up", options.y)],
        host.live && isOfOne && pick("problem", "of", [...options.problem.entries()]),
      ),
    );
    if (hadFocus) [...menus.querySelectorAll("button")].find((each) => each.ariaPressed === "true")?.focus();
  }

  function showFaults(list) {
    const text = JSON.stringify(list);
    if (text === faultsShown) return;
    faultsShown = text;
    /** @type {Column[]} */
    const columns = [
      ["", (item) => item.label, "name"],
      ["problem", (item) => item.problem, "short"],
      ["status", (item) => item.status, "short"],
      ["why", (item) => item.note],
    ];
    faults.hidden = !list.length;
    faults.open ||= list.some((item) => item.status !== "dropped");
    fill(faultsTitle, "Configurations that were left out, and why");
    fill(
      faultsBox,
      table("faults", columns, list, (item) => open(item.id, item)),
    );
  }

  function show(next) {
    if (next.serial === undefined || next.serial < frame?.serial) return;
    frame = next;
    const { progress } = frame;
    bar.hidden = stop.hidden = !progress?.running || !host.live;
    bar.ariaValueNow = `${progress && Math.round((100 * progress.done) / progress.total)}`;
    bar.style.backgroundSize = `${bar.ariaValueNow}%`;
    const wasRunning = progress?.running && !host.live;
    fill(phase, wasRunning ? `unfinished: ${progress.done} of ${progress.total}` : progress?.phase);
    fill(counts, frame.counts.map(([status, count]) => `${count} ${status}`).join(" · "));
    fill(method, frame.method);
    // matplotlib wrote the SVG with every letter as a shape, so no text of the user's is in it.
    if (frame.svg) picture.innerHTML = frame.svg;
    else
      fill(
        picture,
        empty(progress?.running && host.live ? "Waiting for the first point…" : "There are no points."),
      );
    plot.dataset.spots = JSON.stringify(frame.spots);
    if (frame.error) complain({ message: frame.error });
    showMenus(frame);
    showFaults(frame.faults);
    point(pointed && frame.spots.findLast((spot) => spot[2] === pointed[2]));
  }

  const header = h("div.te-sweep-header", h("div.te-title", data.title), stop, h("div", bar, phase, counts));
  fill(root, h("div.te-stack.te-sweep", header, menus, plot, facts, notice, faults, method));
  show(data.frames.find((each) => each.choice.plot === data.plot) ?? data.frames[0]);
  if (host.live) {
    host.listen(show);
    ask({}, { quiet: true });
  }
}
