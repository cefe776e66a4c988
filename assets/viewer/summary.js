// The words around the panes: the title, the caption of the frame, what is lit, and what the file lacks.

import { byId, sized } from "./dom.js";
import { ledgerAt } from "./ledger.js";
import { frameWithLit, litAmount } from "./light.js";

/** @import { Light } from "./light.js" */
/** @import { Viewer } from "./main.js" */

/**
 * Sets up for the viewer's reel.
 * @param {Viewer} viewer
 */
export function furnishSummary(viewer) {
  const { title, subtitle, notes } = viewer.reel.sheet;
  document.title = `${title} · heapreel`;
  byId("title").textContent = title;
  byId("subtitle").textContent = subtitle;
  byId("notes").textContent = [...notes, viewer.index.leftOut ?? ""].join(" ").trim();
}

/** @param {Viewer} viewer */
export function updateSummary(viewer) {
  const { reel, light, notice } = viewer;
  const frame = reel.sheet.frames[reel.frame];
  for (const part of /** @type {const} */ (["headline", "meaning", "figures", "marker"])) {
    byId(part).textContent = frame[part];
  }
  byId("notice").textContent = `${notice} ${light?.note ?? ""}`.trim();

  const amount = light ? amountOf(viewer, light) : "";
  byId("light").hidden = !light;
  byId("light-label").textContent = byId("light-label").title = light?.label ?? "";
  byId("light-amount").textContent = light ? amount || "none in this frame" : "";
  const elsewhere = light && !amount ? frameWithLit(reel, light) : undefined;
  byId("elsewhere").hidden = elsewhere === undefined;
  if (elsewhere === undefined) return;
  byId("elsewhere").textContent = `Go to ${reel.sheet.frames[elsewhere].name}`;
  byId("elsewhere").onclick = () => viewer.jump({ frame: elsewhere });
}

/**
 * A light that is in no picture has the amount of its part of the ledger.
 * @param {Viewer} viewer
 * @param {Light} light
 */
function amountOf({ reel }, light) {
  if (light.looks || light.memory) return litAmount(reel, light);
  const { timeline, frames } = reel.sheet;
  const bytes = light.part === null ? null : ledgerAt(timeline, frames[reel.frame])?.bytes[light.part];
  return typeof bytes === "number" ? sized(bytes) : "";
}
