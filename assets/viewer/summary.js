// The words around the panes: the title, the verdict, and the caption of the frame.

import { byId, make } from "./dom.js";
import { litAmount } from "./light.js";

/** @import { Viewer } from "./main.js" */

/**
 * Sets up for the viewer's reel.
 * @param {Viewer} viewer
 */
export function furnishSummary(viewer) {
  const { title, subtitle, verdict, notes } = viewer.reel.sheet;
  document.title = `${title} · heapreel`;
  byId("title").textContent = title;
  byId("subtitle").textContent = subtitle;
  byId("verdict").replaceChildren(...verdict.map((sentence, number) => sentenceRow(viewer, sentence, number)));
  byId("notes").textContent = [...notes, viewer.index.leftOut ?? ""].join(" ").trim();
}

/**
 * @param {Viewer} viewer
 * @param {Sentence} sentence
 * @param {number} number
 */
function sentenceRow(viewer, { tag, alarming, text, light, reel }, number) {
  const isElsewhere = reel !== viewer.reel.id && viewer.index.reels.some(({ id }) => id === reel);
  const row = make("li", alarming ? "alarming" : "", make("span", "tag", tag), make("span", "text", text));
  if (!light && !isElsewhere) return row;
  const button = make("button", "show", light ? "Show" : "Open");
  row.classList.add("clickable");
  row.append(button);
  if (light) button.dataset.light = `finding:${number}`;
  row.onclick = () => {
    if (!light) return viewer.switchTo(reel ?? "");
    if (viewer.view.light === button.dataset.light) return viewer.change({ light: "" });
    viewer.change({ light: button.dataset.light, camera: null });
    viewer.goTo(viewer.reel.frameNear(light.event));
    byId("caption").scrollIntoView({ block: "nearest" });
  };
  return row;
}

/** @param {Viewer} viewer */
export function updateSummary({ reel, view, light }) {
  const frame = reel.sheet.frames[reel.frame];
  for (const part of /** @type {const} */ (["headline", "meaning", "figures", "marker"])) {
    byId(part).textContent = frame[part];
  }
  byId("light").hidden = !light;
  byId("light-label").textContent = light?.label ?? "";
  byId("light-amount").textContent = light ? litAmount(reel, light) : "";
  for (const button of byId("verdict").querySelectorAll("[data-light]")) {
    button.setAttribute("aria-pressed", String(button.getAttribute("data-light") === view.light));
  }
}
