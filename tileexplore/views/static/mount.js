// Puts a view in the page, and keeps it in step with the page's light or dark theme.

import { h } from "./dom.js";

const darkSystem = matchMedia("(prefers-color-scheme: dark)");

const NO_SHORTCUTS = "data-lm-suppress-shortcuts";

// A notebook takes `x` to cut the cell, and so on. Only the keys that save it or run the cell get through.
function keepKey(root, event) {
  const { key, ctrlKey, metaKey, shiftKey } = event;
  const command = ctrlKey || metaKey;
  if (!(key === "s" && command) && !(key === "Enter" && (command || shiftKey)))
    return event.stopPropagation();
  root.removeAttribute(NO_SHORTCUTS);
  setTimeout(() => root.setAttribute(NO_SHORTCUTS, "true"));
}

// JupyterLab, VS Code and Sphinx themes each mark the body in their own way.
function isDark() {
  const { jpThemeLight, vscodeThemeKind, theme } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "false";
  if (vscodeThemeKind) return !vscodeThemeKind.includes("light");
  return theme === "dark" || (theme !== "light" && darkSystem.matches);
}

/**
 * Returns a function that undoes it. Each canvas gets a "te-theme" event when the theme changes.
 * @param {HTMLElement} el
 * @param {string} css
 * @param {(root: HTMLElement, data: Data, host: Host) => void} draw
 * @param {Data} data
 * @param {Host} host
 */
export function mount(el, css, draw, data, host) {
  const root = h("div.te-view.mathjax_ignore.tex2jax_ignore", { tabindex: -1, [NO_SHORTCUTS]: true });
  root.addEventListener("keydown", (event) => keepKey(root, event));
  const follow = () => {
    const theme = isDark() ? "dark" : "light";
    if (root.dataset.theme === theme) return;
    root.dataset.theme = theme;
    for (const canvas of root.querySelectorAll("canvas")) canvas.dispatchEvent(new Event("te-theme"));
  };
  const observer = new MutationObserver(follow);
  observer.observe(document.body, { attributes: true });
  darkSystem.addEventListener("change", follow);
  follow();
  // JupyterLab styles an output's tables, code and pictures as prose, unless the output is left out of that.
  const others = el.parentElement?.querySelectorAll(":scope > :not(script)");
  if (others?.length === 1) el.parentElement?.classList.remove("jp-RenderedHTMLCommon");
  el.replaceChildren(h("style", css), root);
  draw(root, data, host);
  if (host.status) root.prepend(host.status);
  return () => {
    observer.disconnect();
    darkSystem.removeEventListener("change", follow);
  };
}
