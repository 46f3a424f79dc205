// A view in a notebook: live while its line to Python lasts, and drawn from its copy before and after.

import { fill, h } from "../../static/dom.js";

const PATIENCE = 300; // milliseconds, before a question is marked as pending
const SAVED = "Not live: this is a saved copy. Run the cell to bring it to life.";
const ENDED =
  "No longer live: its Python has restarted or stopped. This is what it last showed. Run the cell again.";

const refuse = () => Promise.reject(new Error(SAVED));

// Each copy brings its own script, so what they share is on the window.
window.tileexplorePlaces ??= new WeakMap();

/**
 * @param {Line} line
 * @param {Data} kept
 * @returns {Host & { close(): void }}
 */
function liveHost(line, kept) {
  const status = h("div.te-pending", { "aria-live": "polite", hidden: true });
  const pending = new Set();
  const listeners = [];
  let keeping = 0;
  const mark = () => {
    const late = [...pending].filter((question) => question.isLate);
    const isQueued = late.some((question) => !question.hasStarted);
    status.hidden = !late.length;
    fill(status, late.length > 0 && (isQueued ? "Waiting for the running cell to end…" : "Working…"));
  };
  return {
    live: true,
    status,
    kept,
    keep(choices) {
      Object.assign(kept, choices);
      clearTimeout(keeping);
      keeping = setTimeout(() => line.ask({ kept }, {}), PATIENCE);
    },
    listen(callback) {
      listeners.push(callback);
      line.listeners.add(callback);
    },
    ask(body, { quiet, urgent } = {}) {
      const question = { isLate: false, hasStarted: false };
      const note = (fact) => () => {
        question[fact] = true;
        if (question.isLate) mark();
      };
      const timer = quiet ? 0 : setTimeout(note("isLate"), PATIENCE);
      pending.add(question);
      return line.ask({ body }, { urgent, onStart: note("hasStarted") }).finally(() => {
        clearTimeout(timer);
        pending.delete(question);
        if (question.isLate) mark();
      });
    },
    close() {
      clearTimeout(keeping);
      for (const callback of listeners) line.listeners.delete(callback);
    },
  };
}

/**
 * Shows a view in `el`. Called again for that element, it only takes `data` as the newer copy.
 * It returns a function that undoes it.
 * @param {HTMLElement} el
 * @param {Data} data
 * @param {string} name of its wire
 * @param {(el: HTMLElement, data: Data, host: Host) => () => void} start
 */
export function follow(el, data, name, start) {
  const update = window.tileexplorePlaces.get(el);
  if (update) return update(data);
  const kept = { ...data.kept };
  let [copy, stop] = [data, () => {}];
  /** @type {Line | undefined} */
  let wasLive;
  // A cell that is out of the page may be gone for good, so it is drawn only if it comes back.
  const whenShown = new ResizeObserver(() => el.isConnected && draw());

  function draw() {
    whenShown.disconnect();
    const line = window.tileexploreLines?.get(name);
    const latest = (line ?? wasLive)?.copy;
    if (latest) copy = JSON.parse(latest);
    const host = line && liveHost(line, kept);
    const status = h(wasLive ? "div.te-not-live" : "div.te-not-live.te-at-first", wasLive ? ENDED : SAVED);
    const keep = (choices) => Object.assign(kept, choices);
    const undo = start(el, copy, host ?? { live: false, status, kept, keep, listen() {}, ask: refuse });
    wasLive ??= line;
    stop = () => {
      stop = () => {};
      host?.close();
      undo();
    };
  }
  function redraw() {
    stop();
    if (wasLive) removeEventListener(`tileexplore-${name}`, redraw);
    if (el.isConnected) draw();
    else whenShown.observe(el);
  }

  window.tileexplorePlaces.set(el, (newer) => {
    copy = newer;
    if (!window.tileexploreLines?.has(name)) redraw();
  });
  addEventListener(`tileexplore-${name}`, redraw);
  draw();
  return () => {
    removeEventListener(`tileexplore-${name}`, redraw);
    stop();
  };
}
