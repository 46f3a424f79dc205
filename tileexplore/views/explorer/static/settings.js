// The controls of a saved page, which has no ipywidgets.

import { slider, toolbar } from "../../static/controls.js";
import { fill, h } from "../../static/dom.js";
import { menu } from "./parts/parts.js";
import { storedReport } from "./reports.js";

/**
 * Calls `onMove(report or null)` now and at each move. `el.set(changes)` moves controls, and adds any that is missing.
 * @param {Data} data
 * @param {(report: KernelReport | null) => void} onMove
 */
export function storedControls(data, onMove) {
  const controls = structuredClone(data.controls);
  const el = h("div.te-stack.te-settings");
  const settings = { ...data.start };
  const move = (changes) => onMove(storedReport(data, Object.assign(settings, changes)));
  function build() {
    const control = ({ name, labels, slider: slides }) =>
      slides
        ? slider(
            name,
            labels.length,
            labels.indexOf(settings[name]),
            (k) => move({ [name]: labels[k] }),
            (k) => labels[k].padEnd(4),
          )
        : menu(name, labels, settings[name], (label) => move({ [name]: label }));
    fill(el, controls.length > 0 && toolbar(controls.map(control)), data.note && h("div.te-note", data.note));
  }
  const set = (changes) => {
    for (const [name, label] of Object.entries(changes)) {
      const isNamed = (known) => known.name === name;
      if (!controls.some(isNamed)) controls.push({ name, labels: [settings[name]], slider: false });
      const control = controls.find(isNamed);
      if (!control.labels.includes(label)) control.labels.push(label);
      if (control.slider) control.labels.sort((a, b) => (+a || 0) - (+b || 0));
    }
    move(changes);
    build();
  };
  const holds = (changes) => storedReport(data, { ...settings, ...changes }) !== null;
  const reset = () => set(Object.fromEntries(controls.map(({ name }) => [name, data.start[name]])));
  set({});
  return Object.assign(el, { set, holds, reset });
}
