// What is known of the slot that is pointed at.

import { byId, clamp, grouped, make } from "./dom.js";

/** @import { Reel, Slot } from "./reel.js" */

/**
 * @param {Reel} reel
 * @param {Slot} slot
 * @param {number} x the pointer's place in the window
 * @param {number} y
 */
export function showTooltip(reel, { page, index, look }, x, y) {
  const [tooltip, { facts }] = [byId("tooltip"), reel];
  const word = (/** @type {Uint32Array} */ column) => reel.sheet.words[column[look]];
  const rows = [
    ["Type", word(facts.class) && word(facts.type)],
    ["Birth", word(facts.birth)],
    ["Death", word(facts.death)],
    ["Site", word(facts.site)],
    ["Size", `${page.slotSize} bytes`],
    ["Page", `${page.address}, slot ${grouped(index)} of ${grouped(page.slots)}`],
    ["Address", `0x${(BigInt(page.address) + BigInt(index * page.slotSize)).toString(16)}`],
  ];
  const cells = rows.flatMap(([name, value]) => (value ? [make("dt", "", name), make("dd", "", value)] : []));
  tooltip.replaceChildren(make("strong", "", word(facts.class) || word(facts.type)), make("dl", "", ...cells));
  tooltip.hidden = false;

  /** @type {(at: number, size: number, room: number) => string} */
  const beside = (at, size, room) => `${clamp(at + 16 + size < room ? at + 16 : at - 16 - size, 0, room - size)}px`;
  tooltip.style.left = beside(x, tooltip.offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = beside(y, tooltip.offsetHeight, innerHeight);
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
