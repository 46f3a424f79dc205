// The controls of a saved page, which has no ipywidgets.

import { h, fill } from "../../static/dom.js";
import { slider, toolbar } from "../../static/controls.js";
import { menu } from "./parts/parts.js";
import { storedReport } from "./reports.js";

// Calls `onMove(report or null)` now and at each move. `el.set(changes)` moves controls, and adds any that is missing.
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
  el.set = (changes) => {
    for (const [name, label] of Object.entries(changes)) {
      let control = controls.find((known) => known.name === name);
      if (!control) controls.push((control = { name, labels: [settings[name]], slider: false }));
      if (!control.labels.includes(label)) control.labels.push(label);
      if (control.slider) control.labels.sort((a, b) => (+a || 0) - (+b || 0));
    }
    move(changes);
    build();
  };
  el.holds = (changes) => storedReport(data, { ...settings, ...changes }) !== null;
  el.reset = () => el.set(Object.fromEntries(controls.map(({ name }) => [name, data.start[name]])));
  el.set({});
  return el;
}
