// Sliders over a function's parameters, above the picture of what it returns.

import { slider, toolbar } from "./controls.js";
import { drawDescriptor as descriptor } from "./descriptor.js";
import { drawDistribution as distribution } from "./distribution.js";
import { fill, h, title } from "./dom.js";
import { drawAccesses as accesses } from "./steppers/accesses.js";
import { drawCurve as curve } from "./steppers/curve.js";

const PICTURES = { accesses, curve, descriptor, distribution };

/**
 * @param {HTMLElement} root
 * @param {Data} data
 * @param {Host} host
 */
export function draw(root, data, host) {
  const frames = new Map(Object.entries(data.frames));
  const position = data.parameters.map((_, k) => host.kept?.position?.[k] ?? 0);
  const picture = h("div");
  let asking = false;
  const memories = {}; // what the reader picks stays picked from one picture to the next

  /** @param {{ data?: Data, error?: string }} answer */
  function show({ data: frame, error }) {
    if (error) return fill(picture, h("div.te-error", { role: "alert" }, error));
    memories[frame.kind] ??= {};
    PICTURES[frame.kind](picture, frame, { memory: memories[frame.kind] });
  }

  // One question at a time: when its answer comes, the sliders are read again.
  async function update() {
    const key = `${position}`;
    picture.style.opacity = frames.has(key) || !host.live ? "1" : "0.5";
    if (frames.has(key)) return show(frames.get(key));
    if (!host.live)
      return show({ error: "This setting is not stored in the page. Run the notebook to see it." });
    if (asking) return;
    asking = true;
    frames.set(key, await host.ask([...position]).catch((error) => ({ error: error.message })));
    asking = false;
    update();
  }

  const sliders = data.parameters.map(({ name, labels }, k) => {
    const control = slider(
      name,
      labels.length,
      position[k],
      (to) => {
        position[k] = to;
        host.keep?.({ position });
        update();
      },
      (n) => labels[n],
    );
    control.output.style.minWidth = `${Math.max(...labels.map((label) => label.length))}ch`;
    return control;
  });
  const note =
    !host.live &&
    frames.size < data.total &&
    `This page stores ${frames.size} of the ${data.total} settings, those nearest the first.`;
  fill(
    root,
    h(
      "div.te-stack",
      h("div.te-stack.te-panel", title(data.title), toolbar(sliders), note && h("div.te-note", note)),
      picture,
    ),
  );
  update();
}
