// The panel that shows a tree of bytes in place of the heap: the holders, or the flame graph.

import { byId, find, make } from "./dom.js";
import { flameGraph } from "./flame.js";
import { holderTree } from "./holders.js";

/** @import { Viewer } from "./main.js" */

/**
 * @typedef {object} Branch
 * @property {string} label
 * @property {Mark} mark
 * @property {number} bytes with all below it, also what the file leaves out
 * @property {number} own the bytes of the branch itself
 * @property {number} objects
 * @property {number[]} sentences those of the verdict whose cause it is
 * @property {Branch | null} parent
 * @property {Branch[]} children the largest first
 */

/**
 * @param {Tree} tree
 * @returns {Branch} the root
 */
function grow({ words, nodes, causes }) {
  /** @type {Branch[]} */
  const branches = [];
  for (const [above, word, mark, bytes, own, objects] of nodes) {
    const parent = above === 0 ? null : branches[branches.length - above];
    branches.push({ label: words[word], mark, bytes, own, objects, sentences: [], parent, children: [] });
    parent?.children.push(branches[branches.length - 1]);
  }
  for (const { node, sentence } of causes) branches[node].sentences.push(sentence);
  return branches[0];
}

export class TreePanel {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.select = find("#tree-choice", HTMLSelectElement);
    /** @type {Tree | string | null} What is on view: a tree, or the reason why there is none. */
    this.shown = null;
    this.select.onchange = () => viewer.change({ tree: this.select.selectedIndex });
  }

  update() {
    const { reel, view } = this.viewer;
    if (!view.tab || !reel.trees) return;
    const { trees, lacking } = reel.trees[view.tab];
    if (!trees[view.tree]) view.tree = 0;
    const tree = trees.at(view.tree);
    if ((tree ?? lacking) === this.shown) return;
    this.shown = tree ?? lacking;
    this.select.replaceChildren(...trees.map(({ name }) => new Option(name)));
    this.select.selectedIndex = view.tree;
    this.select.hidden = trees.length < 2;
    byId("tree-about").textContent = tree?.about ?? "";
    const draw = view.tab === "flame" ? flameGraph : (/** @type {Branch} */ root) => holderTree(this.viewer, root);
    byId("tree").replaceChildren(tree ? draw(grow(tree)) : make("p", "lacking", lacking));
    byId("tree").scrollTop = 0;
  }
}
