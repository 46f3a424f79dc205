// Controls and legends. A control's `set(value)` changes what it shows without calling back.

import { categoryCss } from "./colors.js";
import { fill, h } from "./dom.js";
import { range } from "./numbers.js";

export const toolbar = (...children) => h("div.te-toolbar", children);

/**
 * A row of buttons, one of which is pressed.
 * @param {string} label
 * @param {string[]} options
 * @param {string | null} value
 * @param {(option: string) => void} onChange
 */
export function choice(label, options, value, onChange) {
  const buttons = options.map((option) =>
    h(
      "button",
      {
        type: "button",
        onclick: () => {
          set(option);
          onChange(option);
        },
      },
      option,
    ),
  );
  const el = h(
    "div.te-control",
    { role: "group", "aria-label": label },
    label,
    h("span.te-buttons", buttons),
  );
  const set = (chosen) => {
    for (const [k, button] of buttons.entries())
      button.setAttribute("aria-pressed", `${options[k] === chosen}`);
  };
  set(value);
  return Object.assign(el, { set });
}

/**
 * A slider over 0 to length - 1. `text` gives what is written beside it.
 * @param {string} label
 * @param {number} length
 * @param {number} value
 * @param {(position: number) => void} onChange
 * @param {(position: number) => string} [text]
 */
export function slider(label, length, value, onChange, text = String) {
  const oninput = () => {
    set(+input.value);
    onChange(+input.value);
  };
  const input = h("input", { type: "range", min: 0, max: length - 1, "aria-label": label, oninput });
  const output = h("span.te-value", { style: `min-width: ${text(length - 1).length}ch` });
  const el = h("label.te-control", label, input, output);
  const set = (position) => {
    input.value = `${position ?? 0}`;
    output.textContent = position == null ? "–" : text(position);
    input.setAttribute("aria-valuetext", output.textContent);
  };
  set(value);
  return Object.assign(el, { set, input, output });
}

export const legend = (...entries) => h("div.te-legend", entries);

/**
 * A legend entry. `look` is a CSS colour, or "hatch", "dot", "empty", "outline", "soft" or "faded".
 * @param {string} look
 * @param {string} text
 */
export function key(look, text) {
  const named = /^[a-z]+$/.test(look);
  return h("span.te-key", named ? h(`i.te-${look}`) : h("i", { style: `background: ${look}` }), text);
}

/**
 * The legend entry for the categories first to first + total - 1.
 * @param {string} name
 * @param {number} total
 */
export function scale(name, total, first = 0) {
  const run = Math.ceil(total / 8);
  const chips = range(Math.ceil(total / run)).map((group) => {
    const [low, high] = [group * run, Math.min(total, (group + 1) * run) - 1];
    const background = `linear-gradient(90deg, ${categoryCss(low, total)}, ${categoryCss(high, total)})`;
    const text = low === high ? `${first + low}` : `${first + low}–${first + high}`;
    return h("b", { style: `background: ${background}` }, text);
  });
  return h("span.te-key", name, h("span.te-scale", chips));
}

/**
 * A line of named values: `set([name, value], "plain text", ...)`. With nothing to say it shows `hint`.
 * @param {string} hint
 */
export function readout(hint) {
  const el = h("div.te-readout", { role: "status" });
  const set = (...facts) => {
    // Never shrink, or what lies below would jump about under the pointer.
    if (el.offsetHeight) el.style.minHeight = `${el.offsetHeight}px`;
    const parts = facts
      .filter(Boolean)
      .map((fact) =>
        Array.isArray(fact) ? h("span", fact[0], " ", h("b", `${fact[1]}`), " ") : h("span", fact, " "),
      );
    fill(el, parts.length ? parts : h("span", hint));
  };
  set();
  return Object.assign(el, { set });
}
