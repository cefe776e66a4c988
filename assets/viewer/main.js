// Holds the view, and brings the page up to it.

import { unpackJson } from "./blobs.js";
import { furnishControls, updateControls, wireControls } from "./controls.js";
import { byId } from "./dom.js";
import { lightNamed } from "./light.js";
import { Pane } from "./pane.js";
import { Reel } from "./reel.js";
import { frameName, readView, writeView } from "./state.js";
import { furnishSummary, updateSummary } from "./summary.js";
import { Timeline } from "./timeline.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { View } from "./state.js" */

/** Browsers ration changes of the address: after a burst of so many, one is made in so many milliseconds. */
const ADDRESS = { burst: 8, pace: 400 };

export class Viewer {
  /**
   * @param {Index} index
   * @param {Reel} reel
   * @param {URLSearchParams} address
   */
  constructor(index, reel, address) {
    this.index = index;
    this.reel = reel;
    this.view = readView(address, reel.sheet, index.pickers);
    /** @type {import("./light.js").Light | null} */
    this.light = null;
    /** @type {Pane[]} */
    this.panes = [];
    /** @type {{ pane: Pane, place: number[] } | null} */
    this.pointer = null;
    this.timeline = new Timeline(this);
    this.playing = false;
    this.timers = { play: 0, address: 0 };
    this.published = { hash: "", due: -Infinity };
    /** The page lags behind the view. */
    this.stale = false;
    /** @type {Promise<void> | null} Ends when the page shows the view. */
    this.work = null;

    wireControls(this);
    this.furnish();
    new ResizeObserver(() => this.change({})).observe(byId("panes"));
    new ResizeObserver(() => this.timeline.draw()).observe(byId("track"));
    addEventListener("hashchange", () => this.visit(currentAddress()).catch(fail));
    addEventListener("scroll", () => this.point(null));
  }

  furnish() {
    this.light = null;
    this.pointer = null;
    furnishSummary(this);
    furnishControls(this);
    this.timeline.furnish();
  }

  /** @param {URLSearchParams} address */
  async visit(address) {
    clearTimeout(this.timers.address);
    this.published.hash = "";
    document.body.ariaBusy = "true";
    const id = reelOf(this.index, address);
    const reel = id === this.reel.id ? this.reel : await Reel.open(id);
    const isNew = reel !== this.reel;
    this.reel = reel;
    this.view = readView(address, reel.sheet, this.index.pickers);
    if (isNew) this.furnish();
    this.setPlaying(false);
  }

  /** @param {string} reel */
  switchTo(reel) {
    const { pickers, speed } = this.view;
    this.visit(new URLSearchParams({ reel, pickers: pickers.join(), speed: String(speed) })).catch(fail);
  }

  /** @param {Partial<View>} part */
  change(part) {
    Object.assign(this.view, part);
    this.stale = true;
    document.body.ariaBusy = "true";
    this.work ??= this.catchUp().catch(fail);
  }

  /** Changes that come while a frame is being sought are taken together. */
  async catchUp() {
    await null;
    while (this.stale) {
      this.stale = false;
      const { reel } = this;
      await reel.seek(this.view.frame);
      if (reel === this.reel) this.render();
    }
    this.work = null;
    document.body.ariaBusy = "false";
    this.publish();
    setTimeout(() => this.reel.prepare().catch(fail));
  }

  /** Puts the view in the address, now or as soon as the ration allows. */
  publish() {
    const hash = writeView(this.reel.id, this.reel.sheet, this.view);
    const now = performance.now();
    clearTimeout(this.timers.address);
    if (hash === this.published.hash) return;
    if (now < this.published.due) {
      this.timers.address = setTimeout(() => this.publish(), this.published.due - now);
      return;
    }
    history.replaceState(null, "", hash);
    this.published = { hash, due: Math.max(this.published.due, now - ADDRESS.burst * ADDRESS.pace) + ADDRESS.pace };
  }

  render() {
    const { reel, view, panes } = this;
    if (view.light !== (this.light?.name ?? "")) this.light = lightNamed(reel, view.light);
    if (!this.light) view.light = "";
    for (const pane of panes.splice(view.pickers.length)) pane.element.remove();
    while (panes.length < view.pickers.length) {
      const pane = new Pane(this, panes.length);
      panes.push(pane);
      byId("panes").append(pane.element);
    }
    byId("panes").dataset.count = String(panes.length);
    byId("panes").classList.toggle("fitted", !view.camera);
    updateSummary(this);
    updateControls(this);
    this.timeline.point(reel.frame);
    panes.forEach((pane) => pane.label());
    panes.forEach((pane) => pane.draw());
    this.point(this.pointer);
    document.body.dataset.shown = `${reel.id}/${frameName(reel.sheet.frames[reel.frame])}`;
  }

  /** @param {Viewer["pointer"]} pointer */
  point(pointer) {
    this.pointer = pointer;
    const pointed = pointer?.pane.pointedAt(pointer.place) ?? null;
    this.panes.forEach((pane) => pane.annotate(pointed));
    if (!pointer || !pointed) return hideTooltip();
    const box = pointer.pane.canvas.getBoundingClientRect();
    showTooltip(this.reel, pointer.pane.picker, pointed, box.left + pointer.place[0], box.top + pointer.place[1]);
  }

  /** @param {number} frame */
  goTo(frame) {
    this.view.frame = frame;
    this.setPlaying(false);
  }

  /** The frames that playing and stepping stop at. */
  stops() {
    const { only } = this.view;
    return this.reel.sheet.frames.flatMap(({ kind }, frame) => (!only || kind === only ? frame : []));
  }

  /** @param {number} count negative for back */
  step(count) {
    const { frame } = this.view;
    const ahead = this.stops().filter((stop) => (count > 0 ? stop > frame : stop < frame));
    this.goTo((count > 0 ? ahead.slice(0, count).at(-1) : ahead.slice(count).at(0)) ?? frame);
  }

  /** @param {boolean} playing */
  setPlaying(playing) {
    clearTimeout(this.timers.play);
    this.playing = playing;
    if (playing) this.playOn(this.stops()[0]);
    this.change({});
  }

  /**
   * Shows the next frame, unless the last one is still on its way.
   * @param {number} [atEnd] where to go on if there is none
   */
  playOn(atEnd) {
    const next = this.stops().find((stop) => stop > this.view.frame) ?? atEnd;
    if (next === undefined) return this.setPlaying(false);
    if (!this.work || atEnd !== undefined) this.change({ frame: next });
    this.timers.play = setTimeout(() => this.playOn(), 1000 / this.view.speed);
  }
}

const currentAddress = () => new URLSearchParams(location.hash.slice(1));

/** @type {(index: Index, address: URLSearchParams) => string} */
const reelOf = ({ reels }, address) => (reels.find(({ id }) => id === address.get("reel")) ?? reels[0]).id;

/** @param {unknown} error */
function fail(error) {
  console.error(error);
  const remedy = "Write it again with `heapreel view`, and open it in a browser of 2023 or later.";
  byId("status").textContent = `This file cannot be shown (${String(error)}). ${remedy}`;
  delete document.body.dataset.shown;
}

async function start() {
  const [index, address] = [/** @type {Index} */ (await unpackJson("index")), currentAddress()];
  new Viewer(index, await Reel.open(reelOf(index, address)), address).change({});
}

start().catch(fail);
