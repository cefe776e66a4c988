// The verdict's sentences, with their buttons, and the button that folds them away.

import { byId, counted, make } from "./dom.js";
import { markOverflow } from "./overflow.js";

/** @import { Viewer } from "./main.js" */

/** Unless the user has chosen, the verdict is folded on a screen this low, and beside more panes than this. */
const ROOM_FOR_VERDICT = { height: 500, panes: 3 };

/** @param {Viewer} viewer */
const isFolded = ({ view }) =>
  view.verdict
    ? view.verdict === "folded"
    : innerHeight < ROOM_FOR_VERDICT.height || view.pickers.length > ROOM_FOR_VERDICT.panes;

/** @param {Viewer} viewer */
export const toggleVerdict = (viewer) => viewer.change({ verdict: isFolded(viewer) ? "open" : "folded" });

/**
 * Sets up for the viewer's reel.
 * @param {Viewer} viewer
 */
export function furnishVerdict(viewer) {
  const { verdict } = viewer.reel.sheet;
  const causes = verdict.filter((sentence) => sentence.isCause).length;
  byId("verdict").replaceChildren(...verdict.map((sentence) => sentenceRow(viewer, sentence)));
  byId("causes").textContent = causes > 0 ? counted(causes, "cause") : "";
}

/**
 * @param {Viewer} viewer
 * @param {Sentence} sentence
 */
function sentenceRow(viewer, { tag, alarming, text, light, unlit, reel }) {
  const isElsewhere = reel !== viewer.reel.id && viewer.index.reels.some(({ id }) => id === reel);
  const row = make("li", alarming ? "alarming" : "", make("span", "tag", tag), make("span", "text", text));
  if (unlit) row.append(make("span", "unlit", unlit));
  if (!light && !isElsewhere) return row;
  const button = make("button", "show", light ? "Show" : "Open");
  row.classList.add("clickable");
  row.firstElementChild?.after(button);
  if (light) button.dataset.light = light;
  row.onclick = ({ target }) => {
    // A drag that selects text also ends in a click.
    if (target !== button && !getSelection()?.isCollapsed) return;
    if (light) viewer.show(light);
    else viewer.switchTo(reel ?? "");
  };
  return row;
}

/** @param {Viewer} viewer */
export function updateVerdict(viewer) {
  byId("fold").ariaExpanded = String(!isFolded(viewer));
  byId("side").classList.toggle("folded", isFolded(viewer));
  for (const button of document.querySelectorAll("[data-light]")) {
    button.setAttribute("aria-pressed", String(button.getAttribute("data-light") === viewer.view.light));
  }
  markOverflow(byId("verdict"));
}
