// Fills a canvas from a frame. Each of its pixels takes the colour of one slot, so nothing is blurred, and
// the work follows the canvas's size, not the heap's.

import { clamp } from "./dom.js";
import { litPages, litSlots } from "./light.js";

/** @import { Light } from "./light.js" */
/** @import { MemoryMap } from "./memory.js" */
/** @import { Reel } from "./reel.js" */

/**
 * Where a frame lies on a canvas, in the canvas's pixels.
 * @typedef {{ left: number, top: number, scale: number }} Placement
 */

/** Lit slots are enlarged to at most this many CSS pixels a side, and until they cover this share of the frame. */
const MARK = { side: 6, cover: 0.12 };
/** Tiles of fewer pixels a side are not parted by lines. */
const GRID_PITCH = 10;

/** @param {number[]} colour */
const packed = (colour) => new Uint32Array(Uint8ClampedArray.of(...colour, 255).buffer)[0];

/** @type {(from: number[], to: number[], share: number) => number[]} */
const mixed = (from, to, share) => from.map((value, channel) => value + (to[channel] - value) * share);

/** @type {(colour: number[]) => number[]} */
const dimmed = (colour) => mixed(colour, [17, 19, 24], 0.82);

/** A dark colour would not stand out from the dimmed ones. @type {(colour: number[]) => number[]} */
const raised = (colour) => (Math.max(...colour) < 150 ? mixed(colour, [255, 255, 255], 0.6) : colour);

/** One picker's colours for each look, with or without a light. */
export class Raster {
  /**
   * @param {Reel} reel
   * @param {number} picker
   * @param {Light | null} light
   */
  constructor(reel, picker, light) {
    const { palette } = reel.sheet.pickers[picker];
    const [plain, dim, lit] = [palette, palette.map(dimmed), palette.map(raised)].map((it) => it.map(packed));
    const inks = new Uint32Array(reel.inks[picker]);
    this.reel = reel;
    this.picker = picker;
    this.light = light;
    /** 1 for each look that stands out: those that are lit, but for the dead among the live. */
    this.bright = light?.looks?.map((isLit, look) => Number(isLit && !(light.tellsDead && reel.garbage[look])));
    this.plain = inks.map((ink) => plain[ink]);
    const shown = (/** @type {number} */ look) => (this.bright?.[look] ? lit : light?.looks?.[look] ? plain : dim);
    this.shown = this.bright ? inks.map((ink, look) => shown(look)[ink]) : this.plain;
    this.shown[0] = plain[0];
    /** How many slots to each side the lit ones were last drawn over. */
    this.reach = 0;
  }

  /**
   * @param {ImageData} image
   * @param {Placement} place
   */
  draw(image, place) {
    const { reel, light, bright } = this;
    const { width, height, tileWidth } = reel.sheet;
    new Uint32Array(image.data.buffer).fill(this.plain[0]);
    this.fill(image, place, [0, 0, width, height], this.shown);
    for (const page of litPages(reel, light)) {
      this.fill(image, place, [page.x, page.y, page.x + tileWidth, page.y + page.height], this.plain);
    }
    const lit = bright ? litSlots(reel, bright) : 0;
    const roomy = place.scale * Math.sqrt((MARK.cover * width * height) / lit);
    const side = Math.round(Math.min(roomy, MARK.side * devicePixelRatio));
    this.reach = lit > 0 && side > place.scale ? Math.round((side / place.scale - 1) / 2) : 0;
    if (bright && lit > 0 && side > place.scale) this.enlarge(image, place, bright, side);
  }

  /**
   * The slot that is seen at a pixel of the frame: the nearest lit one that is drawn over it, or else its own.
   * @param {number} x
   * @param {number} y
   */
  slotSeenAt(x, y) {
    const { reel, bright, reach } = this;
    const { width, height } = reel.sheet;
    let nearest = { x, y, distance: Infinity };
    for (let row = Math.max(y - reach, 0); row <= Math.min(y + reach, height - 1); row++) {
      for (let column = Math.max(x - reach, 0); column <= Math.min(x + reach, width - 1); column++) {
        const distance = bright?.[reel.cells[row * width + column]] ? Math.hypot(column - x, row - y) : Infinity;
        if (distance < nearest.distance) nearest = { x: column, y: row, distance };
      }
    }
    return reel.slotAt(nearest.x, nearest.y);
  }

  /**
   * @param {ImageData} image
   * @param {Placement} place
   * @param {number[]} part left, top, right and bottom, in slots
   * @param {Uint32Array} colours by look
   */
  fill(image, { left, top, scale }, part, colours) {
    const [out, { cells, sheet, tiled }] = [new Uint32Array(image.data.buffer), this.reel];
    const [fromX, toX] = [part[0], part[2]].map((x) => clamp(Math.round(left + x * scale), 0, image.width));
    const [fromY, toY] = [part[1], part[3]].map((y) => clamp(Math.round(top + y * scale), 0, image.height));
    const hasGrid = sheet.tileWidth * scale >= GRID_PITCH;
    /** @type {(pixel: number, last: number, tiled: Uint8Array) => number} */
    const sample = (pixel, last, tiled) => {
      const middle = Math.min(Math.floor((pixel + 0.5) / scale), last);
      if (scale >= 1) return middle;
      // The lines between tiles are thinner than a pixel: all are shown or none, since some would look like a pattern.
      const [from, to] = [pixel, pixel + 1].map((edge) => Math.min(Math.round(edge / scale), last + 1));
      const wanted = Number(!hasGrid);
      const found = tiled[middle] === wanted ? -1 : tiled.subarray(from, to).indexOf(wanted);
      return found < 0 ? middle : from + found;
    };
    const columns = new Int32Array(toX - fromX).map((_, x) => sample(fromX + x - left, part[2] - 1, tiled.columns));
    for (let y = fromY, above = -1; y < toY; y++) {
      const row = sample(y - top, part[3] - 1, tiled.rows) * sheet.width;
      const start = y * image.width + fromX;
      if (row === above) out.copyWithin(start, start - image.width, start - image.width + columns.length);
      else for (let x = 0; x < columns.length; x++) out[start + x] = colours[cells[row + columns[x]]];
      above = row;
    }
  }

  /**
   * Draws each lit slot as a square.
   * @param {ImageData} image
   * @param {Placement} place
   * @param {Uint8Array} lit by look
   * @param {number} side
   */
  enlarge(image, { left, top, scale }, lit, side) {
    const [out, { cells, sheet }] = [new Uint32Array(image.data.buffer), this.reel];
    for (let pixel = 0; pixel < cells.length; pixel++) {
      if (!lit[cells[pixel]]) continue;
      const x = Math.round(left + ((pixel % sheet.width) + 0.5) * scale - side / 2);
      const y = Math.round(top + (Math.floor(pixel / sheet.width) + 0.5) * scale - side / 2);
      const [fromX, toX, colour] = [Math.max(x, 0), Math.min(x + side, image.width), this.shown[cells[pixel]]];
      for (let row = Math.max(y, 0); row < Math.min(y + side, image.height); row++) {
        for (let column = fromX; column < toX; column++) out[row * image.width + column] = colour;
      }
    }
  }
}

/** The colours of a picker of the whole process, with or without some of its pages lit. */
export class MemoryRaster {
  /**
   * @param {MemoryMap} map
   * @param {Light | null} light
   */
  constructor(map, light) {
    const { palette } = map.picker;
    this.map = map;
    this.maskOf = light?.memory;
    this.unlit = Uint32Array.from(palette, (colour, ink) => packed(ink > 0 && this.maskOf ? dimmed(colour) : colour));
    this.lit = Uint32Array.from(palette, (colour, ink) => packed(ink > 0 ? raised(colour) : colour));
  }

  /**
   * @param {ImageData} image
   * @param {Placement} place
   */
  draw(image, { left, top, scale }) {
    const [out, { unlit, lit }, { inks, picker }] = [new Uint32Array(image.data.buffer), this, this.map];
    const mask = this.maskOf?.(this.map);
    const columns = new Int32Array(image.width).map((_, x) => Math.floor((x + 0.5 - left) / scale));
    out.fill(unlit[0]);
    for (let y = 0; y < image.height; y++) {
      const row = Math.floor((y + 0.5 - top) / scale);
      if (row < 0 || row >= picker.height) continue;
      columns.forEach((column, x) => {
        const pixel = row * picker.width + column;
        if (column >= 0 && column < picker.width) out[y * image.width + x] = (mask?.[pixel] ? lit : unlit)[inks[pixel]];
      });
    }
    // Where a page is smaller than a pixel, each lit one still gets a pixel.
    for (let pixel = 0; mask && scale < 1 && pixel < mask.length; pixel++) {
      const [x, y] = [left + (pixel % picker.width) * scale, top + Math.floor(pixel / picker.width) * scale];
      if (mask[pixel] && x >= 0 && x < image.width) out[Math.floor(y) * image.width + Math.floor(x)] = lit[inks[pixel]];
    }
  }
}
