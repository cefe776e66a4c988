// The flame graph: each bar is as wide as the live bytes that were allocated under it, and stands below its caller.

import { make, sized } from "./dom.js";

/** @import { Branch } from "./trees.js" */

/** With these shares of the width a bar is drawn, is labelled, and is reached by the Tab key. */
const BAR_SHARES = { drawn: 0.002, labelled: 0.025, reached: 0.05 };
/** By a branch's mark. */
const BAR_STYLES = ["", "app", "made"];

/** @param {Branch} root */
export function flameGraph(root) {
  const [bars, reading] = [make("div", "bars"), make("span", "reading")];
  /** @param {Branch} branch */
  const describe = ({ label, bytes }) =>
    `${sized(bytes)} (${((100 * bytes) / Math.max(root.bytes, 1)).toFixed(1)}%) ${label}`;

  /** @type {(branch: Branch, depth: number, left: number, width: number) => HTMLElement} */
  const bar = (branch, depth, left, width) => {
    const withoutFolders = branch.label.replace(/^\S*\/(?=[^/\s]+:\d)/, "");
    const element = make("button", `bar ${BAR_STYLES[branch.mark]}`, width < BAR_SHARES.labelled ? "" : withoutFolders);
    element.style.cssText = `--depth: ${depth}; left: ${100 * left}%; width: ${100 * width}%`;
    element.title = describe(branch);
    element.tabIndex = width < BAR_SHARES.reached ? -1 : 0;
    element.onpointerenter = element.onfocus = () => (reading.textContent = element.title);
    element.onclick = () => widen(branch);
    return element;
  };

  /**
   * Gives a branch the whole width, below its callers.
   * @param {Branch} chosen
   */
  const widen = (chosen) => {
    /** @type {HTMLElement[]} */
    const drawn = [];
    let deepest = 0;
    /** @type {(branch: Branch, depth: number, left: number) => void} */
    const place = (branch, depth, left) => {
      const width = branch.bytes / chosen.bytes;
      if (width < BAR_SHARES.drawn) return;
      drawn.push(bar(branch, depth, left, width));
      deepest = Math.max(deepest, depth);
      for (const child of branch.children) {
        place(child, depth + 1, left);
        left += child.bytes / chosen.bytes;
      }
    };
    const callers = [];
    for (let above = chosen.parent; above; above = above.parent) callers.unshift(above);
    callers.forEach((caller, depth) => drawn.push(bar(caller, depth, 0, 1)));
    drawn.forEach((element) => element.classList.add("caller"));
    place(chosen, callers.length, 0);
    const hadFocus = bars.contains(document.activeElement);
    bars.style.setProperty("--rows", String(deepest + 1));
    bars.replaceChildren(...drawn);
    if (hadFocus) drawn[callers.length].focus({ preventScroll: true });
    reading.textContent = describe(chosen);
  };

  widen(root);
  const key = [["app", "the application"], ["", "gems, Ruby and C"], ["made", "what was made"]];
  const entries = key.map(([style, name]) => make("span", "sort", make("i", `swatch ${style}`), name));
  const whole = make("button", "whole", "Whole graph");
  whole.onclick = () => {
    widen(root);
    bars.firstElementChild?.scrollIntoView({ block: "center" });
  };
  return make("div", "flame", make("div", "key", whole, ...entries, reading), bars);
}
