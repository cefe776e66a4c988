// A picker's picture of the whole process, at one read of the ledger. src/present/viewer/memory.rs writes it.

import { Numbers, unpack } from "./blobs.js";

export const PAGE_BYTES = 4096;

export class MemoryMap {
  /**
   * @param {string} reel its id
   * @param {Picker} picker
   * @param {Sheet} sheet
   */
  constructor(reel, picker, { stretches, highlights }) {
    this.reel = reel;
    this.picker = picker;
    this.stretches = stretches;
    this.isEverLit = highlights.some((highlight) => highlight.memory);
    /** @type {Uint8Array} Runs of lit pixels at that read: a highlight's number, the first pixel, and how many. */
    this.lit = new Uint8Array();
    /** The event of the read that `inks` shows; -1 before the first. */
    this.read = -1;
    /** @type {Uint8Array} For each pixel; 0 where nothing is resident. */
    this.inks = new Uint8Array(picker.width * picker.height);
    /** How many pages have each ink. */
    this.tally = new Uint32Array(256);
  }

  /** @param {Frame} frame */
  async show(frame) {
    const read = frame.read?.event ?? -1;
    if (read === this.read) return;
    this.inks = read < 0 ? this.inks.fill(0) : await unpack(`${this.reel}/${this.picker.name}/${read}`);
    this.lit = read < 0 || !this.isEverLit ? new Uint8Array() : await unpack(`${this.reel}/lit/${read}`);
    this.read = read;
    this.tally.fill(0);
    for (const ink of this.inks) this.tally[ink]++;
  }

  /**
   * 1 for each resident page that a highlight lights.
   * @param {number} highlight
   */
  litBy(highlight) {
    const [mask, runs] = [new Uint8Array(this.inks.length), new Numbers(this.lit)];
    while (!runs.done) {
      const [owner, first, count] = [runs.next(), runs.next(), runs.next()];
      if (owner === highlight) mask.fill(1, first, first + count);
    }
    return mask;
  }

  /**
   * The resident page at a pixel of the frame, if there is one.
   * @param {number} x
   * @param {number} y
   */
  pageAt(x, y) {
    const { width, bands, entries } = this.picker;
    const pixel = y * width + x;
    const ink = x >= 0 && x < width ? this.inks[pixel] : 0;
    if (!ink) return null;
    const stretch = this.stretches.find((it) => pixel >= it.pixel && pixel < it.pixel + it.pages);
    const address = stretch && BigInt(stretch.address) + BigInt((pixel - stretch.pixel) * PAGE_BYTES);
    return { x, y, entry: entries[ink - 1], band: bands.findLast(({ top }) => top <= y)?.label, address };
  }
}

/** @typedef {NonNullable<ReturnType<MemoryMap["pageAt"]>>} ResidentPage */
