// What is lit up while the rest is dimmed.

import { grouped, sized } from "./dom.js";
import { PAGE_BYTES } from "./memory.js";

/** @import { Reel } from "./reel.js" */

/**
 * @typedef {object} Light
 * @property {string} name as the view has it
 * @property {string} label
 * @property {Uint8Array} looks 1 for each look that is lit
 * @property {boolean} onPages the nearly empty pages are lit
 * @property {{ picker: number, ink: number }} [inMemory] an entry of a picker of the whole process is lit, and no slot
 */

/**
 * @param {Reel} reel
 * @param {string} name
 * @returns {Light | null} null if the reel has no such thing
 */
export function lightNamed(reel, name) {
  const { pickers, verdict, words, looks } = reel.sheet;
  const [, sort, rest] = /^(\w+):(.*)$/s.exec(name) ?? [];
  /** @type {(label: string, isLit: (look: number) => boolean, onPages?: boolean) => Light} */
  const light = (label, isLit, onPages = false) => ({
    name,
    label,
    looks: new Uint8Array(looks).map((_, look) => Number(look > 0 && isLit(look))),
    onPages,
  });
  const entry = (/** @type {string} */ wanted) => {
    const picker = pickers.findIndex((it) => wanted.startsWith(`${it.name}:`));
    const label = wanted.slice(wanted.indexOf(":") + 1);
    const ink = picker < 0 ? 0 : pickers[picker].entries.indexOf(label) + 1;
    if (ink > 0 && reel.maps[picker]) return { ...light(label, () => false), inMemory: { picker, ink } };
    return ink > 0 ? light(label, (look) => reel.inks[picker][look] === ink) : null;
  };

  if (sort === "entry") return entry(rest);
  if (sort === "class" && reel.classes().includes(rest)) {
    return light(rest, (look) => words[reel.facts.class[look]] === rest);
  }
  const cited = sort === "finding" ? verdict[Number(rest)]?.light : null;
  if (!cited) return null;
  if (cited.target === "moved") return entry(`change:${cited.label}`);
  return light(cited.label, (look) => Boolean((reel.lights[look] >> Number(rest)) & 1), cited.target === "pages");
}

/** @type {(reel: Reel, light: Light | null) => Page[]} */
export const litPages = (reel, light) => (light?.onPages ? reel.pages().filter((page) => page.sparse) : []);

/** @type {(reel: Reel, light: Light) => number} */
export const litSlots = (reel, light) => reel.counts.reduce((sum, count, look) => sum + count * light.looks[look], 0);

/**
 * How much is lit in this frame, in words.
 * @param {Reel} reel
 * @param {Light} light
 */
export function litAmount(reel, light) {
  if (light.inMemory) return sized(reel.tally(light.inMemory.picker)[light.inMemory.ink] * PAGE_BYTES);
  const [count, noun] = light.onPages ? [litPages(reel, light).length, "page"] : [litSlots(reel, light), "slot"];
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}
