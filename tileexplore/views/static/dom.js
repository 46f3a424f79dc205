// Builds elements. Strings always become text nodes, so a user's text cannot turn into markup.

function build(namespace, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const el = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  if (classes.length) el.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) el.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) el.setAttribute(name, value);
  }
  return fill(el, rest);
}

/**
 * h("div.card", { title: "...", onclick }, child, [children], "text"). Null and false children are left out.
 * @type {<Selector extends string>(selector: Selector, ...rest: unknown[]) => ElementOf<Selector>}
 */
export const h = (selector, ...rest) =>
  /** @type {ElementOf<typeof selector>} */ (build("1999/xhtml", selector, rest));
/** @type {(selector: string, ...rest: unknown[]) => SVGElement} */
export const svg = (selector, ...rest) => /** @type {SVGElement} */ (build("2000/svg", selector, rest));

/** @type {<E extends Element>(el: E, ...children: Data[]) => E} */
export function fill(el, ...children) {
  el.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return el;
}

// MathML from nested lists, [tag, ...children].
export function mathml(node) {
  return Array.isArray(node) ? build("1998/Math/MathML", node[0], node.slice(1).map(mathml)) : node;
}

/** @type {(text: string, detail?: unknown) => HTMLElement} */
export const title = (text, detail) => h("div.te-title", text, detail && h("span", detail));
/** @type {(text: string, detail?: unknown) => HTMLElement} */
export const caption = (text, detail) => h("div.te-caption", text, detail && h("span", detail));
