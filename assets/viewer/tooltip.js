// What is known of the slot, or the page of memory, that is pointed at.

import { byId, clamp, grouped, make } from "./dom.js";

/** @import { ResidentPage } from "./memory.js" */
/** @import { Reel, Slot } from "./reel.js" */

/**
 * @param {Reel} reel
 * @param {number} picker that of the pane
 * @param {Slot | ResidentPage} pointed
 * @param {number} x the pointer's place in the window
 * @param {number} y
 */
export function showTooltip(reel, picker, pointed, x, y) {
  const { pickers, frames } = reel.sheet;
  const { title, rows } = "look" in pointed ? aboutSlot(reel, picker, pointed) : aboutPage(pointed);
  if (pickers[picker].needsReads) rows.push(["Read at", frames[reel.frame].read?.name ?? ""]);
  const cells = rows.flatMap(([name, value]) => (value ? [make("dt", "", name), make("dd", "", value)] : []));
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(make("strong", "", title), make("dl", "", ...cells));
  tooltip.hidden = false;

  /** @type {(at: number, size: number, room: number) => string} */
  const beside = (at, size, room) => `${clamp(at + 16 + size < room ? at + 16 : at - 16 - size, 0, room - size)}px`;
  tooltip.style.left = beside(x, tooltip.offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = beside(y, tooltip.offsetHeight, innerHeight);
}

/**
 * @param {Reel} reel
 * @param {number} picker
 * @param {Slot} slot
 */
function aboutSlot(reel, picker, { page, index, look }) {
  const [{ facts }, { needsReads, entries }] = [reel, reel.sheet.pickers[picker]];
  const word = (/** @type {Uint32Array} */ column) => reel.sheet.words[column[look]];
  const rows = [
    ["Type", word(facts.class) && word(facts.type)],
    ["Birth", word(facts.birth)],
    ["Death", word(facts.death)],
    ["Site", word(facts.site)],
    ["Size", `${page.slotSize} bytes`],
    ["Page", `${page.address}, slot ${grouped(index)} of ${grouped(page.slots)}`],
    ["Address", `0x${(BigInt(page.address) + BigInt(index * page.slotSize)).toString(16)}`],
    ["Memory", needsReads ? entries[reel.inks[picker][look] - 1] : ""],
  ];
  return { title: word(facts.class) || word(facts.type), rows };
}

/** @param {ResidentPage} page */
function aboutPage({ entry, band, address }) {
  const rows = [
    ["Size", "4 KiB"],
    ["Band", band ?? ""],
    ["Address", address === undefined ? "" : `0x${address.toString(16)}`],
  ];
  return { title: entry, rows };
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
