// One picker's picture of the heap or of the whole process, with its legend.

import { clamp, find, grouped, make, sized, surface, swatch, themed } from "./dom.js";
import { watchGestures } from "./gestures.js";
import { litPages } from "./light.js";
import { PAGE_BYTES } from "./memory.js";
import { markOverflow } from "./overflow.js";
import { MemoryRaster, Raster } from "./raster.js";
import { ZOOMS } from "./state.js";

/** @import { Viewer } from "./main.js" */
/** @import { ResidentPage } from "./memory.js" */
/** @import { Reel, Slot } from "./reel.js" */

/** CSS pixels around a fitted frame; at its left stand the labels of its bands. */
const MARGIN = { left: 40, rest: 4 };

export class Pane {
  /**
   * @param {Viewer} viewer
   * @param {number} position among the panes
   */
  constructor(viewer, position) {
    const template = find("#pane", HTMLTemplateElement).content;
    this.viewer = viewer;
    this.position = position;
    this.element = find(".pane", HTMLElement, document.importNode(template, true));
    this.select = find("select", HTMLSelectElement, this.element);
    this.close = find(".close", HTMLButtonElement, this.element);
    this.canvas = find(".heap", HTMLCanvasElement, this.element);
    this.overlay = find(".overlay", HTMLCanvasElement, this.element);
    this.legend = find(".legend", HTMLElement, this.element);
    this.image = new ImageData(1, 1);
    /** @type {Reel | null} What the pane was last labelled for. */
    this.reel = null;
    /** The picker's place in that reel's sheet. */
    this.picker = 0;
    this.light = viewer.light;
    /** @type {Raster | MemoryRaster | null} */
    this.raster = null;
    /** @type {{ button: HTMLElement, count: HTMLElement, light: string }[]} */
    this.entries = [];

    this.select.onchange = () => viewer.change({ pickers: viewer.view.pickers.with(position, this.select.value) });
    this.close.onclick = () => viewer.change({ pickers: viewer.view.pickers.toSpliced(position, 1) });
    watchGestures(this.overlay, {
      pan: (dx, dy) => this.pan(dx, dy),
      zoom: (factor, x, y) => this.zoom(factor, x, y),
      point: (place) => viewer.point(place && { pane: this, place }),
    });
  }

  /** The picker that the view gives this pane. */
  wanted() {
    const [{ pickers }, name] = [this.viewer.reel.sheet, this.viewer.view.pickers[this.position]];
    return pickers.find((picker) => picker.name === name) ?? pickers[0];
  }

  /**
   * The view's camera counts in slots. A frame of another size shows the same share of its width and height, so
   * these are its pixels for each slot, across and down.
   */
  proportions() {
    const [frame, { sheet }] = [this.wanted(), this.viewer.reel];
    return [frame.width / sheet.width, frame.height / sheet.height];
  }

  /** In the pixels of this pane's frame: the view's camera, or the one that fits the whole frame into the pane. */
  camera() {
    const [{ width, height }, [across, down], { camera }] = [this.wanted(), this.proportions(), this.viewer.view];
    if (camera) return { zoom: camera.zoom / across, x: camera.x * across, y: camera.y * down };
    const room = [this.canvas.clientWidth - MARGIN.left - MARGIN.rest, this.canvas.clientHeight - 2 * MARGIN.rest];
    const zoom = clamp(Math.min(room[0] / width, room[1] / height), ZOOMS.least, ZOOMS.most);
    return { zoom, x: (width - (MARGIN.left - MARGIN.rest) / zoom) / 2, y: height / 2 };
  }

  placement() {
    const { zoom, x, y } = this.camera();
    const scale = zoom * devicePixelRatio;
    const [left, top] = [this.canvas.width / 2 - x * scale, this.canvas.height / 2 - y * scale].map(Math.floor);
    return { left, top, scale };
  }

  /**
   * @param {number} dx in CSS pixels
   * @param {number} dy
   * @param {number} [zoom]
   */
  pan(dx, dy, zoom = this.camera().zoom) {
    const [{ x, y }, { width, height }, [across, down]] = [this.camera(), this.wanted(), this.proportions()];
    const middle = { x: clamp(x - dx / zoom, 0, width) / across, y: clamp(y - dy / zoom, 0, height) / down };
    this.viewer.change({ camera: { zoom: zoom * across, ...middle } });
  }

  /**
   * Keeps the slot at a place of the pane where it is.
   * @param {number} factor
   */
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const [before, [across]] = [this.camera().zoom, this.proportions()];
    const zoom = clamp(before * factor, ZOOMS.least / across, ZOOMS.most / across);
    const shift = 1 - zoom / before;
    this.pan((x - this.canvas.clientWidth / 2) * shift, (y - this.canvas.clientHeight / 2) * shift, zoom);
  }

  /** @param {number[]} place in CSS pixels */
  pointedAt(place) {
    if (!this.raster || this.reel !== this.viewer.reel) return null;
    const { left, top, scale } = this.placement();
    const [x, y] = place.map((at) => Math.floor(at * devicePixelRatio) + 0.5);
    const [column, row] = [x - left, y - top].map((at) => Math.floor(at / scale));
    return this.raster instanceof Raster ? this.raster.slotSeenAt(column, row) : this.raster.map.pageAt(column, row);
  }

  /** Brings the text up to date. It may change the size of every canvas, so it comes before any is drawn. */
  label() {
    const { reel, view, light } = this.viewer;
    const [wanted, { event, read }] = [this.wanted(), reel.sheet.frames[reel.frame]];
    const picker = reel.sheet.pickers.indexOf(wanted);
    const [isSame, map] = [this.reel === reel && this.picker === picker, reel.maps[picker]];
    if (!isSame) this.furnish(wanted);
    if (!isSame || this.light !== light) {
      this.raster = map ? new MemoryRaster(map, light) : new Raster(reel, picker, light);
    }
    Object.assign(this, { reel, picker, light });
    this.close.hidden = view.pickers.length === 1;
    const age = read ? `as of ${read.name}` : "not read yet";
    find(".age", HTMLElement, this.element).textContent = wanted.needsReads && read?.event !== event ? age : "";
    const tally = reel.tally(picker);
    this.entries.forEach((entry, number) => {
      entry.count.textContent = map ? sized(tally[number + 1] * PAGE_BYTES) : grouped(tally[number + 1]);
      entry.button.classList.toggle("absent", tally[number + 1] === 0);
      entry.button.setAttribute("aria-pressed", String(view.light === entry.light));
    });
  }

  /** @param {Picker} picker */
  furnish(picker) {
    this.select.replaceChildren(...this.viewer.reel.sheet.pickers.map(({ name }) => new Option(name)));
    this.select.value = picker.name;
    find(".about", HTMLElement, this.element).textContent = picker.about;
    this.entries = picker.entries.map((name, number) => {
      const [count, light] = [make("span", "count"), `entry:${picker.name}:${name}`];
      const colour = swatch(`rgb(${picker.palette[number + 1].join()})`);
      const button = make("button", "entry", colour, make("span", "name", make("bdi", "", name)), count);
      button.title = name;
      button.onclick = () => this.viewer.jump({ light: this.viewer.view.light === light ? "" : light });
      return { button, count, light };
    });
    this.legend.replaceChildren(...this.entries.map(({ button }) => button));
    this.legend.classList.toggle("wide", picker.paintsMemory || picker.entries.some((name) => name.length > 26));
  }

  draw() {
    const context = surface(this.canvas);
    const { width, height } = this.canvas;
    if (this.image.width !== width || this.image.height !== height) this.image = new ImageData(width, height);
    this.raster?.draw(this.image, this.placement());
    context.putImageData(this.image, 0, 0);
    markOverflow(this.legend);
  }

  /**
   * Draws the labels of the bands, and outlines over the frame.
   * @param {Slot | ResidentPage | null} pointed what is pointed at, in any pane
   */
  annotate(pointed) {
    const [pen, unit] = [surface(this.overlay), devicePixelRatio];
    const [{ left, top, scale }, { reel, light }] = [this.placement(), this.viewer];
    /** @type {(x: number, y: number, width: number, height: number, outset: number) => void} */
    const outline = (x, y, width, height, outset) => {
      const [x0, x1] = [x, x + width].map((at) => Math.round(left + at * scale));
      const [y0, y1] = [y, y + height].map((at) => Math.round(top + at * scale));
      pen.strokeRect(x0 - outset, y0 - outset, x1 - x0 + 2 * outset, y1 - y0 + 2 * outset);
    };
    const outlinePage = (/** @type {Page} */ page) => outline(page.x, page.y, reel.sheet.tileWidth, page.height, -0.5);
    pen.clearRect(0, 0, this.overlay.width, this.overlay.height);

    Object.assign(pen, { font: `${10 * unit}px ${themed("font")}`, textAlign: "right", textBaseline: "top" });
    pen.fillStyle = themed("faint");
    const { bands, paintsMemory } = this.wanted();
    bands.forEach((band, number) => {
      // A band that is too thin for its label goes without, since the label would stand beside the next one.
      const room = ((bands[number + 1]?.top ?? Infinity) - band.top) * scale;
      const [y, { height }] = [top + band.top * scale, this.overlay];
      if (room >= 9 * unit && y < height) pen.fillText(band.label, left - 6 * unit, Math.min(y, height - 10 * unit));
    });

    Object.assign(pen, { strokeStyle: themed("accent"), lineWidth: 1 });
    if (!paintsMemory) litPages(reel, light).forEach(outlinePage);
    if (!pointed || "look" in pointed === paintsMemory) return;
    pen.strokeStyle = "#fff9";
    if ("look" in pointed) outlinePage(pointed.page);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 2 * unit });
    outline(pointed.x, pointed.y, 1, 1, 2 * unit);
  }
}
