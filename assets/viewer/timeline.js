// The file's stretch of the reel at a glance, an event beside the next. A click or a drag goes there.

import { byId, find, make, surface, swatch, themed } from "./dom.js";
import { drawLedger, labelLedger } from "./ledger.js";
import { frameNear, indexOfLeast } from "./state.js";

/** @import { Viewer } from "./main.js" */

/** In CSS pixels: the strip for markers, and the strip for the frames that the file holds. The style sheet agrees. */
const STRIPS = { head: 18, foot: 4 };
/** The ledger's lane is as tall as this many others. */
const LEDGER_LANES = 2;
/** In CSS pixels: a press that moves less is a click, and one this near a pause or a compaction is meant for it. */
const REACH = { mouse: 4, finger: 10 };

export class Timeline {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.track = byId("track");
    this.canvas = find("canvas", HTMLCanvasElement, this.track);
    /** @type {{ element: HTMLElement, readings: string[] }[]} */
    this.gauges = [];
    /** @type {{ curves: Curve[], span: number }[]} From the top. The ledger's has no curves. */
    this.lanes = [];
    /** @type {number | null} The part of the ledger that is drawn lit. */
    this.litPart = null;
    this.watchPointer();
  }

  /** A finger may be about to scroll the page, so it counts only once it lifts or moves sideways. */
  watchPointer() {
    /** @type {{ x: number, dragging: boolean } | null} */
    let press = null;
    this.track.onpointerdown = (pointer) => {
      press = { x: pointer.clientX, dragging: false };
      this.track.setPointerCapture(pointer.pointerId);
      if (pointer.pointerType !== "touch") this.pick(pointer);
    };
    this.track.onpointermove = (pointer) => {
      if (press) press.dragging ||= Math.abs(pointer.clientX - press.x) > reachOf(pointer);
      if (press?.dragging) this.viewer.goTo(frameNear(this.viewer.reel.sheet, this.eventAt(pointer.clientX)));
      this.track.title = this.describe(pointer);
    };
    this.track.onpointerup = (pointer) => {
      if (pointer.pointerType === "touch" && !press?.dragging) this.pick(pointer);
    };
    this.track.onlostpointercapture = () => (press = null);
  }

  /** @param {number} x in the window */
  eventAt(x) {
    const [box, { first, events }] = [this.track.getBoundingClientRect(), this.viewer.reel.sheet.timeline];
    return first + ((x - box.left) / box.width) * events - 0.5;
  }

  /**
   * The pause or compaction that a pointer is on. Where each event has room of its own, there is no need to guess.
   * @param {PointerEvent} pointer
   */
  landmarkAt(pointer) {
    const { pauses, compactions } = this.viewer.reel.sheet.timeline;
    const [event, edge] = [0, reachOf(pointer)].map((by) => this.eventAt(pointer.clientX + by));
    if (edge - event < 1) return undefined;
    const distance = (/** @type {NamedEvent} */ it) => Math.abs(it.event - event);
    // A pause's bar is as wide as its cycle: an event to either side of its marking.
    const tallest = pauses.find((it) => distance(it) <= edge - event + 1);
    const near = compactions.filter((it) => distance(it) <= edge - event);
    const nearest = near.at(indexOfLeast(near.map(distance)));
    const fromBottom = this.track.getBoundingClientRect().bottom - STRIPS.foot - pointer.clientY;
    return fromBottom <= this.laneHeight() ? (tallest ?? nearest) : (nearest ?? tallest);
  }

  /** @param {PointerEvent} pointer */
  pick(pointer) {
    const [landmark, { viewer }] = [this.landmarkAt(pointer), this];
    if (landmark) viewer.goNear(landmark);
    else viewer.goTo(frameNear(viewer.reel.sheet, this.eventAt(pointer.clientX)));
  }

  /** @param {PointerEvent} pointer */
  describe(pointer) {
    const [{ sheet }, event] = [this.viewer.reel, this.eventAt(pointer.clientX)];
    const { events, markers, gaps } = sheet.timeline;
    const slack = Math.max(1, (6 * events) / this.track.clientWidth);
    const notes = [...gaps, ...markers].filter((note) => Math.abs(note.event - 0.5 - event) <= slack).slice(0, 5);
    const name = this.landmarkAt(pointer)?.name ?? sheet.frames[frameNear(sheet, event)].headline;
    return [name, ...notes.map((note) => note.text)].join("\n");
  }

  /** Sets up for the viewer's reel. */
  furnish() {
    const { timeline, frames } = this.viewer.reel.sheet;
    const ledger = timeline.ledger.reads.length > 0 ? [{ curves: [], span: LEDGER_LANES }] : [];
    this.lanes = [...ledger, ...timeline.lanes.map((curves) => ({ curves, span: 1 }))];
    this.gauges = [];
    const labels = this.lanes.map(({ curves, span }) => {
      const rows = curves.map(({ name, colour, readings }) => {
        const element = make("span", "count");
        this.gauges.push({ element, readings });
        return make("div", "gauge", swatch(themed(colour)), make("span", "name", name), element);
      });
      const label = rows.length > 0 ? make("div", "lane", ...rows) : make("div", "lane stack", "RSS (the line) by use");
      label.style.flexGrow = String(span);
      return label;
    });
    byId("gauges").replaceChildren(...labels);
    document.body.style.setProperty("--lanes", String(this.spans()));
    this.track.setAttribute("aria-valuemax", String(frames.length));
    for (const name of /** @type {const} */ (["majors", "compactions", "markers", "gaps"])) {
      byId(`key-${name}`).hidden = timeline[name].length === 0;
    }
    this.draw();
  }

  spans() {
    return this.lanes.reduce((sum, { span }) => sum + span, 0);
  }

  /** In CSS pixels. */
  laneHeight() {
    return (this.track.clientHeight - STRIPS.head - STRIPS.foot) / this.spans();
  }

  /**
   * Moves the cursor.
   * @param {number} frame
   */
  point(frame) {
    const [{ frames, timeline }, part] = [this.viewer.reel.sheet, this.viewer.light?.part ?? null];
    byId("cursor").style.left = `${((frames[frame].event - timeline.first + 0.5) / timeline.events) * 100}%`;
    this.track.setAttribute("aria-valuenow", String(frame + 1));
    this.track.setAttribute("aria-valuetext", frames[frame].headline);
    for (const { element, readings } of this.gauges) element.textContent = readings[frame];
    labelLedger(timeline, frames[frame], part);
    if (part === this.litPart) return;
    this.litPart = part;
    this.draw();
  }

  draw() {
    const [pen, { timeline }, unit] = [surface(this.canvas), this.viewer.reel.sheet, devicePixelRatio];
    pen.resetTransform();
    pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    const rss = timeline.lanes.flat().find(({ colour }) => colour === "rss");
    let floor = STRIPS.head;
    for (const { curves, span } of this.lanes) {
      floor += span * this.laneHeight();
      const height = Math.round((span * this.laneHeight() - 2) * unit);
      const lane = { floor: Math.round(floor * unit), height, columns: this.canvas.width };
      if (curves.length > 0) drawCurves(pen, timeline, lane, curves);
      else drawLedger(pen, timeline, lane, rss ? peaksOf(timeline, rss, lane.columns) : [], this.litPart);
    }
    pen.scale(unit, unit);
    this.drawMarks(pen);
  }

  /** @param {CanvasRenderingContext2D} pen in CSS pixels */
  drawMarks(pen) {
    const { timeline, frames } = this.viewer.reel.sheet;
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const [step, tall] = [width / timeline.events, height - STRIPS.head - STRIPS.foot];
    const edgeOf = (/** @type {number} */ event) => (event - timeline.first) * step;
    /** @type {(colour: string, events: number[], top: number, tall: number, wide: number) => void} */
    const bars = (colour, events, top, tall, wide) => {
      pen.fillStyle = themed(colour);
      for (const event of events) pen.fillRect(Math.round(edgeOf(event + 0.5) - wide / 2), top, wide, tall);
    };
    bars("major", timeline.majors, STRIPS.head - 5, 4, 3);
    // A compaction's line ends above the last lane, where it would hide its own pause.
    const compactions = timeline.compactions.map(({ event }) => event);
    bars("compaction", compactions, STRIPS.head - 4, tall + 4 - Math.ceil(this.laneHeight()), 2);
    bars("gap", timeline.gaps.map((gap) => gap.event - 0.5), STRIPS.head - 4, tall + 4, 4);
    if (frames.length < timeline.events) {
      bars("faint", frames.map((frame) => frame.event), height - 2, 2, Math.max(1, Math.ceil(step)));
    }

    Object.assign(pen, { font: `11px ${themed("font")}`, textBaseline: "top", fillStyle: themed("accent") });
    const places = timeline.markers.map(({ event }) => Math.min(Math.round(edgeOf(event)), width - 1));
    timeline.markers.forEach(({ text }, number) => {
      const [x, room] = [places[number], (places[number + 1] ?? width) - places[number] - 12];
      pen.fillRect(x, 1, 1, STRIPS.head + tall - 1);
      const letters = [...text].slice(0, 120);
      while (letters.length > 0 && pen.measureText(`${letters.join("")}…`).width > room) letters.pop();
      const shown = letters.join("");
      if (shown === text || letters.length > 3) pen.fillText(shown === text ? text : `${shown}…`, x + 5, 1);
    });
  }
}

/** @param {PointerEvent} pointer */
const reachOf = (pointer) => (pointer.pointerType === "touch" ? REACH.finger : REACH.mouse);

/**
 * For each column of pixels, the peak of the events in it, so that no spike is too thin to see.
 * @param {Chronicle} timeline
 * @param {Curve} curve
 * @param {number} columns
 */
function peaksOf({ events, stride }, { peaks }, columns) {
  const peakAt = (/** @type {number} */ column) => Math.floor((column * events) / columns / stride);
  return Array.from({ length: columns }, (_, column) =>
    Math.max(0, ...peaks.slice(peakAt(column), Math.max(peakAt(column + 1), peakAt(column) + 1))),
  );
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Chronicle} timeline
 * @param {{ floor: number, height: number, columns: number }} lane in the canvas's pixels
 * @param {Curve[]} curves
 */
function drawCurves(pen, timeline, { floor, height, columns }, curves) {
  const most = Math.max(1, ...curves.flatMap(({ peaks }) => peaks));
  for (const curve of curves) {
    pen.fillStyle = themed(curve.colour);
    peaksOf(timeline, curve, columns).forEach((peak, column) => {
      const tall = Math.ceil((peak / most) * height);
      pen.fillRect(column, floor - tall, 1, tall);
    });
  }
}
