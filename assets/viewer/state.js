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
 * @property {string} light `finding:<n>`, `class:<name>`, `entry:<picker>:<name>` or empty
 * @property {number} speed frames a second
 * @property {string} only the kind of event that playing and stepping stop at, or empty for all
 */

export const SPEEDS = [1, 2, 4, 8, 15, 30];
export const ZOOMS = { least: 1 / 64, most: 64 };

/** @param {Frame} frame */
export const frameName = (frame) => `${frame.cycle}.${frame.kind}`;

/**
 * Takes what the address says as far as it suits the reel, and a default for the rest.
 * @param {URLSearchParams} address
 * @param {Sheet} sheet
 * @param {string[]} opening the pickers to show if the address names none
 * @returns {View}
 */
export function readView(address, sheet, opening) {
  const number = (/** @type {string} */ name) => parseFloat(address.get(name) ?? "");
  const suited = (/** @type {string[]} */ names) =>
    names.filter((name) => sheet.pickers.some((picker) => picker.name === name)).slice(0, sheet.pickers.length);
  const choices = [address.get("pickers")?.split(",") ?? [], opening, [sheet.pickers[0].name]].map(suited);
  const [zoom, x, y] = ["zoom", "x", "y"].map(number);
  const frame = sheet.frames.findIndex((it) => frameName(it) === address.get("at"));
  const light = address.get("light") ?? "";
  const finding = sheet.verdict.find((_, number) => light === `finding:${number}`);
  const cited = sheet.frames.findIndex((it) => it.event === finding?.light?.event);
  const pickers = choices.filter((names) => names.length > 0)[0];
  const needsRead = sheet.pickers.some((picker) => picker.needsReads && pickers.includes(picker.name));
  const lastMarking = sheet.frames.findLastIndex(
    (it) => it.kind === "end_mark" && (!needsRead || it.read?.event === it.event),
  );
  const camera = {
    zoom: clamp(zoom, ZOOMS.least, ZOOMS.most),
    x: Number.isNaN(x) ? sheet.width / 2 : clamp(x, 0, sheet.width),
    y: Number.isNaN(y) ? sheet.height / 2 : clamp(y, 0, sheet.height),
  };
  return {
    frame: [frame, cited, lastMarking].find((it) => it >= 0) ?? sheet.frames.length - 1,
    pickers,
    camera: zoom > 0 ? camera : null,
    light,
    speed: SPEEDS.find((speed) => speed === number("speed")) ?? 4,
    only: sheet.frames.find((it) => it.kind === address.get("only"))?.kind ?? "",
  };
}

/**
 * @param {string} reel
 * @param {Sheet} sheet
 * @param {View} view
 */
export function writeView(reel, sheet, view) {
  const { pickers, camera, light, speed, only } = view;
  const at = frameName(sheet.frames[view.frame]);
  const parts = { reel, at, pickers: pickers.join(), ...camera, light, speed, only };
  const spell = (/** @type {string | number} */ value) =>
    typeof value === "number" ? +value.toFixed(4) : encodeURIComponent(value).replace(/%2C|%3A/g, decodeURIComponent);
  const given = Object.entries(parts).filter(([, value]) => value !== "");
  return `#${given.map(([name, value]) => `${name}=${spell(value)}`).join("&")}`;
}
