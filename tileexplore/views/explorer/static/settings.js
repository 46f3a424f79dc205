// The controls: in a notebook, where Python answers a move, and in a saved page, which answers it itself.

import { slider, toolbar } from "../../static/controls.js";
import { fill, h } from "../../static/dom.js";
import { menu } from "./parts/parts.js";
import { storedReport } from "./reports.js";

// `el.show(controls, settings)` makes anew only a control whose values have changed, since one may be in use.
function controlBar(onMove) {
  const el = toolbar();
  let made = new Map();
  const control = ({ name, labels, slider: slides }) => {
    if (!slides) return menu(name, labels, null, (label) => onMove({ [name]: label }));
    const text = (k) => labels[k].padEnd(Math.max(...labels.map((label) => label.length)));
    const el = slider(name, labels.length, 0, (k) => onMove({ [name]: labels[k] }), text);
    const { set } = el;
    return Object.assign(el, { set: (label) => set(labels.indexOf(label)) });
  };
  const show = (controls, settings) => {
    const texts = controls.map((each) => JSON.stringify(each));
    made = new Map(texts.map((text, k) => [text, made.get(text) ?? control(controls[k])]));
    const wanted = [...made.values()];
    for (const old of [...el.children]) if (!wanted.includes(old)) old.remove();
    wanted.forEach((each, k) => {
      if (el.children[k] !== each) el.insertBefore(each, el.children[k] ?? null);
      each.set(settings[controls[k].name]);
    });
  };
  return Object.assign(el, { show });
}

/**
 * `el.show(state)` follows Python. One move is on its way at a time, and the latest of any others goes next.
 * @param {Host} host
 * @param {(message: Data) => Promise<unknown>} change
 */
export function notebookControls(host, change) {
  let [wanted, isSending] = [{}, false];
  /** @type {Data} */
  let state;
  const bar = controlBar(async (changes) => {
    Object.assign(wanted, changes);
    if (isSending) return;
    isSending = true;
    while (Object.keys(wanted).length) {
      const move = wanted;
      wanted = {};
      await change({ move });
    }
    isSending = false;
    show(state);
  });
  const el = h("fieldset.te-settings", { disabled: !host.live && "" }, bar);
  function show(next) {
    state = next;
    el.hidden = !state.controls.length;
    if (!isSending) bar.show(state.controls, state.settings);
  }
  return Object.assign(el, { show, holds: () => host.live });
}

/**
 * Calls `onMove(report or null)` now and at each move. `el.set(changes)` moves controls, and adds any that is missing.
 * @param {Data} data
 * @param {(report: KernelReport | null) => void} onMove
 */
export function storedControls(data, onMove) {
  const controls = structuredClone(data.controls);
  let settings = data.start;
  // As `Variants.moved`.
  function moved(changes) {
    const [old, next] = [settings, changes].map(({ target }) => data.chosen[target] ?? {});
    const followers = Object.entries(next).filter(([name]) => settings[name] === old[name]);
    return { ...settings, ...Object.fromEntries(followers), ...changes };
  }
  function set(changes) {
    for (const name of Object.keys(changes))
      if (!controls.some((known) => known.name === name))
        controls.push({ name, labels: [settings[name]], slider: false });
    go(moved(changes));
  }
  function go(next) {
    settings = next;
    for (const { name, labels, slider: slides } of controls)
      if (!labels.includes(settings[name])) {
        labels.push(settings[name]);
        if (slides) labels.sort((a, b) => (+a || 0) - (+b || 0));
      }
    bar.show(controls, settings);
    el.hidden = !controls.length;
    onMove(storedReport(data, settings));
  }
  const bar = controlBar(set);
  const el = h("fieldset.te-stack.te-settings", bar, data.note && h("div.te-note", data.note));
  const holds = (changes) => storedReport(data, moved(changes)) !== null;
  go(settings);
  return Object.assign(el, { set, holds, reset: () => go(data.start) });
}

/**
 * The lengths that no argument gave. `onChange({ name: length })`, if there is one, changes them.
 * @param {((extents: Record<string, number>) => void) | null} onChange
 */
export function assumptions(onChange) {
  const el = h("div.te-toolbar.te-assumed", { role: "group", "aria-label": "assumed extents" });
  const inputs = new Map();
  const field = (name) => {
    const onchange = () => input.reportValidity() && onChange?.({ [name]: input.valueAsNumber });
    const input = h("input", { type: "number", min: 1, required: "", disabled: !onChange && "", onchange });
    inputs.set(name, input);
    return h("label.te-control", name, input);
  };
  const show = (assumed) => {
    const names = Object.keys(assumed);
    el.hidden = !names.length;
    if (`${names}` !== `${[...inputs.keys()]}`) {
      inputs.clear();
      const title = "No tensor gave these extents. Every figure below is for these lengths.";
      fill(el, h("span.te-note", { title }, "Assumed extents"), names.map(field));
    }
    for (const name of names) inputs.get(name).value = assumed[name];
  };
  show({});
  return Object.assign(el, { show });
}
