// One reel, and its heap at one frame. src/present/viewer/patches.rs describes patches and keys.

import { Numbers, unpack, unpackJson } from "./blobs.js";
import { MemoryMap } from "./memory.js";

/** How many unpacked patches are kept at hand. */
const CACHED_PATCHES = 8;

export class Reel {
  /** @param {string} id */
  static async open(id) {
    const [sheet, looks] = await Promise.all([unpackJson(`${id}/sheet`), unpack(`${id}/looks`)]);
    return new Reel(id, /** @type {Sheet} */ (sheet), new Numbers(looks));
  }

  /**
   * @param {string} id
   * @param {Sheet} sheet
   * @param {Numbers} table
   */
  constructor(id, sheet, table) {
    const column = () => new Uint32Array(sheet.looks).map(() => table.next());
    this.id = id;
    this.sheet = sheet;
    /** For each look, indices into the sheet's words. */
    this.facts = { class: column(), type: column(), birth: column(), death: column(), site: column() };
    /** For each look, the cycle whose marking finds its object dead, or 0. */
    this.deaths = column();
    /** For each look, 1 if the frame's own marking has found it so. */
    this.garbage = column();
    /** For each look, an index into the sheet's sets of highlights. */
    this.lights = column();
    /** For each picker, the ink of each look. */
    this.inks = sheet.pickers.map(() => new Uint8Array(column()));
    /** For each picker, its picture of the whole process; null if it paints slots. */
    this.maps = sheet.pickers.map((it) => (it.paintsMemory ? new MemoryMap(id, it, sheet) : null));

    /** The frame that `cells` shows. */
    this.frame = -1;
    /** The look of each pixel. */
    this.cells = new Uint32Array(sheet.width * sheet.height);
    /** How many pixels have each look but the background. */
    this.counts = new Int32Array(sheet.looks);
    const tallest = sheet.pages.reduce((most, page) => Math.max(most, page.height), 0);
    /** From a tile's corner to each of its cells. */
    this.offsets = new Int32Array(tallest * sheet.tileWidth).map(
      (_, cell) => Math.floor(cell / sheet.tileWidth) * sheet.width + (cell % sheet.tileWidth),
    );
    /** 1 for each column and row of the frame that crosses a tile. */
    this.tiled = { columns: new Uint8Array(sheet.width), rows: new Uint8Array(sheet.height) };
    for (const { x, y, height } of sheet.pages) {
      this.tiled.columns.fill(1, x, x + sheet.tileWidth);
      this.tiled.rows.fill(1, y, y + height);
    }
    /** @type {Map<string, Promise<Uint8Array>>} */
    this.unpacked = new Map();
    /** @type {Trees | null} Unpacked when they are first shown. */
    this.trees = null;
  }

  async unpackTrees() {
    this.trees ??= /** @type {Trees} */ (await unpackJson(`${this.id}/trees`));
  }

  /**
   * Goes to a frame the shortest way: from here, or from a key. Only one may run at a time.
   * @param {number} target
   */
  async seek(target) {
    const { frames } = this.sheet;
    let total = 0;
    const reach = frames.map((frame) => (total += frame.cost.patch));
    const way = (/** @type {number} */ from) => Math.abs(reach[target] - reach[from]);
    let [start, least] = [this.frame, this.frame < 0 ? Infinity : way(this.frame)];
    frames.forEach(({ cost }, frame) => {
      const key = frame === 0 ? cost.patch : (cost.key ?? Infinity);
      if (key + way(frame) < least) [start, least] = [frame, key + way(frame)];
    });

    /** @type {[string, number][]} Each blob to apply, and the frame that it leads to. */
    const route = start === this.frame ? [] : [[start === 0 ? "patch/0" : `key/${start}`, start]];
    const afresh = route.length > 0;
    for (let frame = start + 1; frame <= target; frame++) route.push([`patch/${frame}`, frame]);
    for (let frame = start; frame > target; frame--) route.push([`patch/${frame}`, frame - 1]);
    for (const [step, [name, frame]] of route.entries()) {
      const [patch] = route.slice(step, step + 3).map(([ahead]) => this.fetch(ahead));
      const bytes = await patch;
      if (afresh && step === 0) [this.cells, this.counts].forEach((array) => array.fill(0));
      this.apply(bytes);
      this.frame = frame;
      if (name.startsWith("key")) this.unpacked.delete(name);
    }
    for (const map of this.maps) await map?.show(frames[target]);
  }

  /** Unpacks the patches to the frames on either side, so that the next step need not wait. */
  prepare() {
    const near = [this.frame + 1, this.frame].filter((frame) => frame > 0 && frame < this.sheet.frames.length);
    return Promise.all(near.map((frame) => this.fetch(`patch/${frame}`)));
  }

  /** @param {string} name */
  fetch(name) {
    const bytes = this.unpacked.get(name) ?? unpack(`${this.id}/${name}`);
    this.unpacked.delete(name);
    this.unpacked.set(name, bytes);
    if (this.unpacked.size > CACHED_PATCHES) this.unpacked.delete([...this.unpacked.keys()][0]);
    return bytes;
  }

  /** @param {Uint8Array} patch */
  apply(patch) {
    const { cells, counts, offsets } = this;
    const numbers = new Numbers(patch);
    while (!numbers.done) {
      const corner = numbers.next();
      const length = numbers.next();
      for (let cell = 0; cell < length; ) {
        const change = numbers.next();
        if (change === 0) {
          cell += numbers.next();
          continue;
        }
        const pixel = corner + offsets[cell++];
        const old = cells[pixel];
        cells[pixel] = old ^ change;
        counts[old]--;
        counts[old ^ change]++;
      }
    }
    counts[0] = 0;
  }

  /**
   * How many pixels have each ink of a picker.
   * @param {number} picker
   */
  tally(picker) {
    const map = this.maps[picker];
    if (map) return map.tally;
    const [sums, inks, counts] = [new Uint32Array(256), this.inks[picker], this.counts];
    for (let look = 1; look < inks.length; look++) sums[inks[look]] += counts[look];
    return sums;
  }

  /**
   * Whether the heap has a page at this frame.
   * @param {Page} page
   */
  has(page) {
    return page.from <= this.frame && this.frame <= page.to;
  }

  /**
   * The slot at a pixel of the frame, if there is one.
   * @param {number} x
   * @param {number} y
   */
  slotAt(x, y) {
    const { tileWidth, width, pages } = this.sheet;
    const covers = (/** @type {Page} */ it) => x >= it.x && x < it.x + tileWidth && y >= it.y && y < it.y + it.height;
    const page = pages.find((it) => covers(it) && this.has(it));
    const look = page ? this.cells[y * width + x] : 0;
    return page && look ? { page, look, x, y, index: (y - page.y) * tileWidth + x - page.x } : null;
  }

  /** The name of each class that some frame has. */
  classes() {
    return [...new Set(this.facts.class)].filter(Boolean).map((word) => this.sheet.words[word]);
  }
}

/** @typedef {NonNullable<ReturnType<Reel["slotAt"]>>} Slot */
