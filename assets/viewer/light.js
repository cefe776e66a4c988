// What is lit up while the rest is dimmed.

import { counted, grouped, sized } from "./dom.js";
import { PAGE_BYTES } from "./memory.js";
import { indexOfLeast } from "./state.js";

/** @import { MemoryMap } from "./memory.js" */
/** @import { Reel } from "./reel.js" */

/**
 * @typedef {object} Light
 * @property {string} name as the view has it
 * @property {string} label
 * @property {string} note what must be known to read it, or empty
 * @property {Uint8Array | null} looks 1 for each look that is lit; null leaves the pictures of slots as they are
 * @property {Page[] | null} pages the heap's pages that are lit whole
 * @property {((map: MemoryMap) => Uint8Array) | null} memory gives 1 for each lit pixel of the whole process
 * @property {number | null} part of the ledger
 * @property {boolean} tellsDead its objects are counted as live and dead
 */

const UNLIT = { note: "", looks: null, pages: null, memory: null, part: null, tellsDead: false };

/** @type {(reel: Reel, isLit: (look: number) => boolean) => Uint8Array} */
const looksThat = (reel, isLit) => new Uint8Array(reel.sheet.looks).map((_, look) => Number(look > 0 && isLit(look)));

/**
 * @param {Reel} reel
 * @param {string} name
 * @returns {Light | null} null if the reel has no such thing
 */
export function lightNamed(reel, name) {
  const [, sort, rest] = /^(\w+):(.*)$/s.exec(name) ?? [];
  const lighting = sort === "entry" ? ofEntry : sort === "class" ? ofClass : null;
  const light = lighting ? lighting(reel, rest) : ofHighlight(reel, name);
  return light && { ...UNLIT, name, ...light };
}

/** @typedef {(reel: Reel, name: string) => (Partial<Light> & { label: string }) | null} Lighting */

/** @type {Lighting} */
function ofEntry(reel, name) {
  const { pickers } = reel.sheet;
  const picker = pickers.findIndex((it) => name.startsWith(`${it.name}:`));
  const label = name.slice(name.indexOf(":") + 1);
  const ink = picker < 0 ? 0 : pickers[picker].entries.indexOf(label) + 1;
  if (ink === 0) return null;
  if (reel.maps[picker]) return { label, memory: (map) => map.inks.map((it) => Number(it === ink)) };
  return { label, looks: looksThat(reel, (look) => reel.inks[picker][look] === ink) };
}

/** @type {Lighting} */
function ofClass(reel, label) {
  if (!reel.classes().includes(label)) return null;
  const looks = looksThat(reel, (look) => reel.sheet.words[reel.facts.class[look]] === label);
  return { label, looks, tellsDead: true };
}

/** @type {Lighting} */
function ofHighlight(reel, name) {
  const { highlights, litSets, pages } = reel.sheet;
  const number = highlights.findIndex((it) => it.name === name);
  if (number < 0) return null;
  const { label, note, slots, memory, part } = highlights[number];
  const inSet = litSets.map((set) => set.includes(number));
  return {
    label,
    note,
    part,
    looks: slots && looksThat(reel, (look) => inSet[reel.lights[look]]),
    pages: slots === "pages" ? pages.filter((page) => page.lights?.includes(number)) : null,
    memory: memory ? (map) => map.litBy(number) : null,
  };
}

/** @type {(reel: Reel, light: Light | null) => Page[]} */
export const litPages = (reel, light) => light?.pages?.filter((page) => reel.has(page)) ?? [];

/**
 * How many slots of this frame are lit.
 * @param {Reel} reel
 * @param {Uint8Array} looks
 * @param {(look: number) => unknown} [counts] whether a lit look counts
 */
export const litSlots = (reel, looks, counts = () => true) =>
  reel.counts.reduce((sum, count, look) => (looks[look] && counts(look) ? sum + count : sum), 0);

/**
 * How much is lit in this frame, in words; empty if nothing is.
 * @param {Reel} reel
 * @param {Light} light
 */
export function litAmount(reel, light) {
  const [pages, map] = [litPages(reel, light).length, reel.maps.find(Boolean)];
  const resident = map && light.memory ? light.memory(map).reduce((sum, isLit) => sum + isLit, 0) : 0;
  if (light.pages) return pages > 0 ? counted(pages, "page") : "";
  if (light.looks) return slotsInWords(reel, light.looks, light.tellsDead);
  return resident > 0 ? sized(resident * PAGE_BYTES) : "";
}

/**
 * Only a marking tells the dead from the live. Between two, hindsight tells which the next one finds dead.
 * @param {Reel} reel
 * @param {Uint8Array} looks
 * @param {boolean} tellsDead
 */
function slotsInWords(reel, looks, tellsDead) {
  const [all, { cycle, kind }] = [litSlots(reel, looks), reel.sheet.frames[reel.frame]];
  if (all === 0) return "";
  const marking = kind === "start" || kind === "end_mark" ? cycle : cycle + 1;
  const dead = tellsDead && kind !== "dump" ? litSlots(reel, looks, (look) => reel.deaths[look] === marking) : 0;
  if (dead === 0) return counted(all, "slot");
  if (kind === "end_mark") return `${grouped(all - dead)} live, ${grouped(dead)} dead`;
  return `${counted(all, "slot")}, ${grouped(dead)} soon found dead`;
}

/**
 * Another frame in which something is lit, as near as can be told without unpacking any.
 * @param {Reel} reel
 * @param {Light} light
 * @returns {number | undefined}
 */
export function frameWithLit({ sheet, frame: now }, { name, looks, pages }) {
  const cited = sheet.highlights.find((it) => it.name === name)?.at.event;
  const brings = (/** @type {number} */ frame) =>
    looks?.subarray(sheet.frames[frame - 1]?.looks ?? 0, sheet.frames[frame].looks).includes(1);
  const frames = sheet.frames.flatMap(({ event }, frame) =>
    frame !== now && (event === cited || (!pages && brings(frame))) ? frame : [],
  );
  return frames.at(indexOfLeast(frames.map((frame) => Math.abs(frame - now))));
}
