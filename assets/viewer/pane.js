// One picker's picture of the heap, with its legend.

import { clamp, find, grouped, make, surface, themed } from "./dom.js";
import { watchGestures } from "./gestures.js";
import { litPages } from "./light.js";
import { Raster } from "./raster.js";
import { ZOOMS } from "./state.js";

/** @import { Viewer } from "./main.js" */

/** CSS pixels around a fitted frame; at its left stand the slot sizes. */
const MARGIN = { left: 44, rest: 10 };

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
    this.image = new ImageData(1, 1);
    /** @type {Raster | null} */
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

  /** The view's camera, or the one that fits the whole frame into this pane. */
  camera() {
    const { width, height } = this.viewer.reel.sheet;
    const room = [this.canvas.clientWidth - MARGIN.left - MARGIN.rest, this.canvas.clientHeight - 2 * MARGIN.rest];
    const zoom = clamp(Math.min(room[0] / width, room[1] / height), ZOOMS.least, ZOOMS.most);
    return this.viewer.view.camera ?? { zoom, x: (width - (MARGIN.left - MARGIN.rest) / zoom) / 2, y: height / 2 };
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
    const [{ x, y }, { width, height }] = [this.camera(), this.viewer.reel.sheet];
    this.viewer.change({ camera: { zoom, x: clamp(x - dx / zoom, 0, width), y: clamp(y - dy / zoom, 0, height) } });
  }

  /**
   * Keeps the slot at a place of the pane where it is.
   * @param {number} factor
   */
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const before = this.camera().zoom;
    const zoom = clamp(before * factor, ZOOMS.least, ZOOMS.most);
    const shift = 1 - zoom / before;
    this.pan((x - this.canvas.clientWidth / 2) * shift, (y - this.canvas.clientHeight / 2) * shift, zoom);
  }

  /** @param {number[]} place in CSS pixels */
  slotAt(place) {
    const { left, top, scale } = this.placement();
    const [x, y] = place.map((at) => Math.floor(at * devicePixelRatio) + 0.5);
    if (this.raster?.reel !== this.viewer.reel) return null;
    return this.raster.slotSeenAt(Math.floor((x - left) / scale), Math.floor((y - top) / scale));
  }

  /** Brings the text up to date. It may change the size of every canvas, so it comes before any is drawn. */
  label() {
    const { reel, view, light } = this.viewer;
    const picker = reel.sheet.pickers.findIndex(({ name }) => name === view.pickers[this.position]);
    const isSame = this.raster?.reel === reel && this.raster.picker === picker;
    if (!isSame) this.furnish(reel.sheet.pickers[picker]);
    if (!isSame || this.raster?.light !== light) this.raster = new Raster(reel, picker, light);
    this.close.hidden = view.pickers.length === 1;
    const tally = reel.tally(picker);
    this.entries.forEach((entry, number) => {
      entry.count.textContent = grouped(tally[number + 1]);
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
      const [swatch, count, light] = [make("i", "swatch"), make("span", "count"), `entry:${picker.name}:${name}`];
      swatch.style.background = `rgb(${picker.palette[number + 1].join()})`;
      const button = make("button", "entry", swatch, make("span", "name", make("bdi", "", name)), count);
      button.title = name;
      button.onclick = () => this.viewer.change({ light: this.viewer.view.light === light ? "" : light });
      return { button, count, light };
    });
    const legend = find(".legend", HTMLElement, this.element);
    legend.replaceChildren(...this.entries.map(({ button }) => button));
    legend.classList.toggle("wide", picker.entries.some((name) => name.length > 26));
  }

  draw() {
    const context = surface(this.canvas);
    const { width, height } = this.canvas;
    if (this.image.width !== width || this.image.height !== height) this.image = new ImageData(width, height);
    this.raster?.draw(this.image, this.placement());
    context.putImageData(this.image, 0, 0);
  }

  /**
   * Draws the slot sizes, and outlines over the heap.
   * @param {import("./reel.js").Slot | null} slot the one pointed at, in any pane
   */
  annotate(slot) {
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
    let freeFrom = -Infinity;
    for (const band of reel.sheet.bands) {
      const y = top + band.top * scale;
      if (y < freeFrom) continue;
      pen.fillText(`${band.slotSize} B`, left - 6 * unit, y);
      freeFrom = y + 10 * unit;
    }

    Object.assign(pen, { strokeStyle: themed("accent"), lineWidth: 1 });
    litPages(reel, light).forEach(outlinePage);
    if (!slot) return;
    pen.strokeStyle = "#fff9";
    outlinePage(slot.page);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 2 * unit });
    outline(slot.x, slot.y, 1, 1, 2 * unit);
  }
}
