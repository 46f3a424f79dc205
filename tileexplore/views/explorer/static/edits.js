// What the explorer says when its kernel has been redefined (see `_edit` in explorer.py).

import { h } from "../../static/dom.js";
import { button } from "./parts/parts.js";

const CHANGED = "The source has changed.";
const WORDS = {
  changed: [CHANGED, "This is still the earlier version."],
  outdated: [CHANGED, "This is still the earlier version, and a move will follow the new one."],
  unfit: [CHANGED, "This is the earlier version: the call no longer fits, so run its cell again."],
  unswept: ["The source has been run again since the sweep.", "This is the kernel as it is now."],
  followed: ["This is the new source.", "The earlier version is pinned."],
};

/**
 * @param {{ kind: string, why?: string }} edit
 * @param {Maybe<() => void>} onFollow
 * @param {() => void} onCompare
 */
export function editNotice({ kind, why }, onFollow, onCompare) {
  const [lead, rest] = WORDS[kind];
  const follow =
    onFollow && ["changed", "outdated"].includes(kind) && button("Follow it, and pin this", onFollow);
  if (follow) follow.classList.add("te-primary");
  return h(
    `div.te-edited.te-is-${kind}`,
    h("div", h("b", lead), " ", rest, why && h("div.te-note", why)),
    kind === "followed" ? button("Compare", onCompare) : follow,
  );
}
