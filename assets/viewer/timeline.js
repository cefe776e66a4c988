// The whole reel at a glance, an event beside the next. A click or a drag goes there.

import { byId, find, make, surface, themed } from "./dom.js";

/** @import { Viewer } from "./main.js" */

/** In CSS pixels: the strip for markers, each lane, and the strip for the frames that the file holds. */
const STRIPS = { head: 18, lane: 30, foot: 4 };
/** The colours of a lane's curves, from the back. */
const LANE_COLOURS = [["slots", "live"], ["rss", "heap"], ["pause"]];

export class Timeline {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.track = byId("track");
    this.canvas = find("canvas", HTMLCanvasElement, this.track);
    /** @type {{ element: HTMLElement, readings: string[] }[]} */
    this.gauges = [];

    const eventAt = (/** @type {PointerEvent} */ pointer) => {
      const box = this.track.getBoundingClientRect();
      return ((pointer.clientX - box.left) / box.width) * viewer.reel.sheet.timeline.events - 0.5;
    };
    const go = (/** @type {PointerEvent} */ pointer) => viewer.goTo(viewer.reel.frameNear(eventAt(pointer)));
    this.track.onpointerdown = (pointer) => {
      this.track.setPointerCapture(pointer.pointerId);
      go(pointer);
    };
    this.track.onpointermove = (pointer) => {
      if (this.track.hasPointerCapture(pointer.pointerId)) go(pointer);
      this.track.title = this.describe(eventAt(pointer));
    };
  }

  /** @param {number} event */
  describe(event) {
    const { reel } = this.viewer;
    const { events, markers, gaps } = reel.sheet.timeline;
    const slack = Math.max(1, (6 * events) / this.track.clientWidth);
    const notes = [...gaps, ...markers].filter((note) => Math.abs(note.event - 0.5 - event) <= slack).slice(0, 5);
    return [reel.sheet.frames[reel.frameNear(event)].headline, ...notes.map((note) => note.text)].join("\n");
  }

  /** Sets up for the viewer's reel. */
  furnish() {
    const { timeline, frames } = this.viewer.reel.sheet;
    this.gauges = [];
    const lanes = timeline.lanes.map((curves, lane) => {
      const rows = curves.map(({ name, readings }, curve) => {
        const [swatch, element] = [make("i", "swatch"), make("span", "count")];
        swatch.style.background = themed(LANE_COLOURS[lane][curve]);
        this.gauges.push({ element, readings });
        return make("div", "gauge", swatch, make("span", "name", name), element);
      });
      return make("div", "lane", ...rows);
    });
    byId("gauges").replaceChildren(...lanes);
    this.track.style.height = `${STRIPS.head + lanes.length * STRIPS.lane + STRIPS.foot}px`;
    this.track.setAttribute("aria-valuemax", String(frames.length));
    for (const name of /** @type {const} */ (["majors", "compactions", "markers", "gaps"])) {
      byId(`key-${name}`).hidden = timeline[name].length === 0;
    }
    this.draw();
  }

  /**
   * Moves the cursor.
   * @param {number} frame
   */
  point(frame) {
    const { frames, timeline } = this.viewer.reel.sheet;
    byId("cursor").style.left = `${((frames[frame].event + 0.5) / timeline.events) * 100}%`;
    this.track.setAttribute("aria-valuenow", String(frame + 1));
    this.track.setAttribute("aria-valuetext", frames[frame].headline);
    for (const { element, readings } of this.gauges) element.textContent = readings[frame];
  }

  draw() {
    const { timeline, frames } = this.viewer.reel.sheet;
    const [pen, width, height] = [surface(this.canvas), this.canvas.clientWidth, this.canvas.clientHeight];
    const step = width / timeline.events;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    /** @type {(colour: string, events: number[], top: number, tall: number, wide: number) => void} */
    const bars = (colour, events, top, tall, wide) => {
      pen.fillStyle = themed(colour);
      for (const event of events) pen.fillRect(Math.round((event + 0.5) * step - wide / 2), top, wide, tall);
    };

    timeline.lanes.forEach((curves, lane) => {
      const floor = STRIPS.head + (lane + 1) * STRIPS.lane;
      const most = Math.max(1, ...curves.flatMap(({ peaks }) => peaks));
      curves.forEach(({ peaks }, curve) => {
        pen.beginPath();
        pen.moveTo(0, floor);
        peaks.forEach((peak, column) => {
          const y = floor - (peak / most) * (STRIPS.lane - 4);
          for (const edge of [column, column + 1]) pen.lineTo(edge * timeline.stride * step, y);
        });
        pen.lineTo(width, floor);
        pen.fillStyle = themed(LANE_COLOURS[lane][curve]);
        pen.fill();
      });
    });

    const tall = height - STRIPS.head - STRIPS.foot;
    bars("major", timeline.majors, STRIPS.head - 4, 6, 3);
    bars("compaction", timeline.compactions, STRIPS.head - 4, tall + 4, 2);
    bars("gap", timeline.gaps.map((gap) => gap.event - 0.5), STRIPS.head - 4, tall + 4, 4);
    if (frames.length < timeline.events) {
      bars("faint", frames.map((frame) => frame.event), height - 2, 2, Math.max(1, Math.ceil(step)));
    }

    Object.assign(pen, { font: `11px ${themed("font")}`, textBaseline: "top", fillStyle: themed("accent") });
    const places = timeline.markers.map(({ event }) => Math.min(Math.round(event * step), width - 1));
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
