// What is on view, and its form in the address.

import { clamp } from "./dom.js";

/**
 * @typedef {object} Camera
 * @property {number} zoom CSS pixels a side for a slot
 * @property {number} x the point of the frame in the middle of each pane
 * @property {number} y
 *
 * @typedef {object} View
 * @property {number} frame
 * @property {string[]} pickers one for each pane
 * @property {Camera | null} camera null fits the whole heap
 * @property {string} light a highlight's name, `class:<name>`, `entry:<picker>:<name>` or empty
 * @property {number} speed frames a second
 * @property {string} only the kind of event that playing and stepping stop at, or empty for all
 * @property {"" | keyof Trees} tab what is shown in place of the heap, if anything
 * @property {number} tree which of that tab's trees
 * @property {string} verdict `open` or `folded`; empty leaves that to the room that there is
 */

export const SPEEDS = [1, 2, 4, 8, 15, 30];
export const ZOOMS = { least: 1 / 64, most: 64 };
export const TABS = /** @type {const} */ (["", "holders", "flame"]);

/** @param {Frame} frame */
export const frameName = (frame) => `${frame.cycle}.${frame.kind}`;

/**
 * The index of the first of the least numbers.
 * @param {number[]} numbers
 */
export const indexOfLeast = (numbers) => numbers.reduce((best, it, at) => (it < numbers[best] ? at : best), 0);

/** @type {(sheet: Sheet, event: number) => number} */
export const frameNear = ({ frames }, event) => indexOfLeast(frames.map((frame) => Math.abs(frame.event - event)));

/**
 * The frame that is nearest to an event, with a notice if it is not that event.
 * @param {Sheet} sheet
 * @param {NamedEvent} wanted
 */
export function approach(sheet, wanted) {
  const frame = frameNear(sheet, wanted.event);
  return { frame, notice: sheet.frames[frame].event === wanted.event ? "" : leftOut(wanted.name, wanted.cycle) };
}

/** @type {(name: string, cycle: number) => string} */
const leftOut = (name, cycle) =>
  `This file leaves out ${name}, so the nearest event is shown. \`heapreel view --gc ${cycle}\` has it.`;

/**
 * As `approach`, for a name such as `12.end_mark` or `12`; null if it is no such name.
 * @param {Sheet} sheet
 * @param {string} name
 */
function approachNamed({ frames, cycles, holdsAll }, name) {
  const [, number, kind] = /^(\d+)(?:\.(\w+))?$/.exec(name) ?? [];
  if (!number) return null;
  const cycle = Number(number);
  const isOtherKind = (/** @type {Frame} */ it) => it.kind !== (kind ?? "end_mark");
  const frame = indexOfLeast(frames.map((it) => Math.abs(it.cycle - cycle) + Number(isOtherKind(it)) / 2));
  if (frames[frame].cycle === cycle && !(kind && isOtherKind(frames[frame]))) return { frame, notice: "" };
  const spelled = `${frames[frame].kind === "dump" ? "dump" : "cycle"} ${cycle} ${kind ?? ""}`.trim();
  const mayExist = !holdsAll && cycles.first <= cycle && cycle <= cycles.last;
  const notice = mayExist ? leftOut(spelled, cycle) : `The recording has no ${spelled}, so the nearest event is shown.`;
  return { frame, notice };
}

/**
 * The pickers on view, with one that can show a highlight in the place of the last if none of them can.
 * @param {Sheet} sheet
 * @param {Highlight} highlight
 * @param {string[]} names
 */
export function pickersFor({ pickers }, { slots, memory }, names) {
  const able = pickers.filter((picker) => (picker.paintsMemory ? memory : slots));
  if (able.length === 0 || able.some(({ name }) => names.includes(name))) return names;
  return [...names.slice(0, Math.max(names.length - 1, 1)), able[0].name];
}

/**
 * Takes what the address says as far as it suits the reel, and a default for the rest.
 * @param {URLSearchParams} address
 * @param {Sheet} sheet
 * @param {string[]} opening the pickers to show if the address names none
 * @returns {{ view: View, notice: string }} the notice tells of an event that the file lacks
 */
export function readView(address, sheet, opening) {
  const number = (/** @type {string} */ name) => parseFloat(address.get(name) ?? "");
  const suited = (/** @type {string[]} */ names) =>
    names.filter((name) => sheet.pickers.some((picker) => picker.name === name)).slice(0, sheet.pickers.length);
  const light = address.get("light") ?? "";
  const highlight = sheet.highlights.find(({ name }) => name === light);
  const named = suited(address.get("pickers")?.split(",") ?? []);
  const usual = suited(opening).length > 0 ? suited(opening) : [sheet.pickers[0].name];
  const pickers = named.length > 0 ? named : highlight ? pickersFor(sheet, highlight, usual) : usual;

  const needsRead = sheet.pickers.some((picker) => picker.needsReads && pickers.includes(picker.name));
  const lastMarking = sheet.frames.findLastIndex(
    (it) => it.kind === "end_mark" && (!needsRead || it.read?.event === it.event),
  );
  const wanted = approachNamed(sheet, address.get("at") ?? "") ?? (highlight && approach(sheet, highlight.at));

  const [zoom, x, y] = ["zoom", "x", "y"].map(number);
  const camera = {
    zoom: clamp(zoom, ZOOMS.least, ZOOMS.most),
    x: Number.isNaN(x) ? sheet.width / 2 : clamp(x, 0, sheet.width),
    y: Number.isNaN(y) ? sheet.height / 2 : clamp(y, 0, sheet.height),
  };
  const view = {
    frame: wanted?.frame ?? (lastMarking >= 0 ? lastMarking : sheet.frames.length - 1),
    pickers,
    camera: zoom > 0 ? camera : null,
    light,
    speed: SPEEDS.find((speed) => speed === number("speed")) ?? 4,
    only: sheet.frames.find((it) => it.kind === address.get("only"))?.kind ?? "",
    tab: TABS.find((tab) => tab === address.get("tab")) ?? "",
    tree: Math.trunc(number("tree")) || 0,
    verdict: ["open", "folded"].find((state) => state === address.get("verdict")) ?? "",
  };
  return { view, notice: wanted?.notice ?? "" };
}

/**
 * A sentence on the reel, pickers and light that an address names and the view lacks; empty if it has them all.
 * @param {URLSearchParams} address
 * @param {string} reel
 * @param {View} view
 */
export function unmet(address, reel, view) {
  const shown = { reel: [reel], pickers: view.pickers, light: [view.light] };
  const lacking = Object.entries(shown).flatMap(([part, has]) => {
    const value = address.get(part) ?? "";
    const asked = part === "pickers" ? value.split(",") : [value];
    return asked.filter((it) => it && !has.includes(it)).map((it) => `${part}=${it}`);
  });
  return lacking.length > 0 ? `The address asks for ${lacking.join(" and ")}, which this file lacks.` : "";
}

/**
 * @param {string} reel
 * @param {Sheet} sheet
 * @param {View} view
 */
export function writeView(reel, sheet, view) {
  const { pickers, camera, light, speed, only, tab, tree, verdict } = view;
  const at = frameName(sheet.frames[view.frame]);
  const parts = { reel, at, pickers: pickers.join(), ...camera, light, speed, only, tab, tree: tree || "", verdict };
  const spell = (/** @type {string | number} */ value) =>
    typeof value === "number" ? +value.toFixed(4) : encodeURIComponent(value).replace(/%2C|%3A/g, decodeURIComponent);
  const given = Object.entries(parts).filter(([, value]) => value !== "");
  return `#${given.map(([name, value]) => `${name}=${spell(value)}`).join("&")}`;
}
