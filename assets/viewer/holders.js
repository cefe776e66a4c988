// The holder tree: each row is the objects that are held the same way, with all that they hold.

import { grouped, make, sized } from "./dom.js";

/** @import { Viewer } from "./main.js" */
/** @import { Branch } from "./trees.js" */

/** So many rows of a branch are listed at first, beside those that lead to a cause. */
const FIRST_ROWS = 10;
/** A row with this share of its holder's bytes opens with it, so that a chain takes one click. */
const CHAIN_SHARE = 0.9;

/** @type {(branch: Branch) => boolean} */
const leadsToCause = (branch) => branch.sentences.length > 0 || branch.children.some(leadsToCause);

/**
 * @param {Viewer} viewer
 * @param {Branch} root
 */
export function holderTree(viewer, root) {
  /**
   * @param {"div" | "summary"} tag
   * @param {number} bytes
   * @param {string} objects
   * @param {number} depth
   * @param {...Node} path
   */
  const line = (tag, bytes, objects, depth, ...path) => {
    const figures = [make("span", "bytes", sized(bytes)), make("span", "objects", objects)];
    const element = make(tag, "holder", ...figures, make("span", "path", ...path));
    element.style.cssText = `--depth: ${depth}; --share: ${(100 * bytes) / Math.max(root.bytes, 1)}%`;
    return element;
  };

  /** @param {number} number */
  const causeButton = (number) => {
    const { tag, light } = viewer.reel.sheet.verdict[number];
    const button = make("button", "show", `${tag}: Show`);
    button.onclick = (event) => {
      event.preventDefault();
      viewer.show(light ?? "");
    };
    return button;
  };

  /** @type {(branch: Branch, depth: number) => HTMLElement} */
  const row = (branch, depth) => {
    const { label, bytes, own, objects, sentences, children, parent } = branch;
    const isLeaf = children.length === 0 && own === bytes;
    const path = [make("span", "steps", label), ...sentences.map(causeButton)];
    const head = line(isLeaf ? "div" : "summary", bytes, objects > 0 ? grouped(objects) : "", depth, ...path);
    head.classList.toggle("cause", sentences.length > 0);
    if (isLeaf) return head;
    const details = make("details", "", head);
    const fill = () => details.open && details.childElementCount === 1 && details.append(...rows(branch, depth + 1));
    details.ontoggle = fill;
    details.open = children.some(leadsToCause) || (depth > 0 && bytes >= CHAIN_SHARE * (parent?.bytes ?? 0));
    fill();
    return details;
  };

  /** @type {(branch: Branch, depth: number, most?: number) => HTMLElement[]} */
  const rows = (branch, depth, most = FIRST_ROWS) => {
    const listed = branch.children.filter((child, rank) => rank < most || leadsToCause(child));
    const rest = listed.reduce((left, child) => left - child.bytes, branch.bytes - branch.own);
    const group = make("div", "", ...listed.map((child) => row(child, depth)));
    const more = make("button", "others", "list more");
    more.onclick = () => group.replaceWith(...rows(branch, depth, 4 * most));
    more.hidden = listed.length === branch.children.length;
    if (rest > 0) group.append(line("div", rest, "", depth, make("span", "rest", "on other paths"), more));
    return [group];
  };

  const titles = ["bytes", "objects", "path"].map((name) => make("span", name, name));
  return make("div", "holders", make("div", "holder titles", ...titles), ...rows(root, 0));
}
