// Holds the view, and brings the page up to it.

import { Address, currentAddress } from "./address.js";
import { unpackJson } from "./blobs.js";
import { furnishControls, updateControls, wireControls } from "./controls.js";
import { byId } from "./dom.js";
import { lightNamed } from "./light.js";
import { Pane } from "./pane.js";
import { Reel } from "./reel.js";
import { approach, frameName, pickersFor, readView, unmet, writeView } from "./state.js";
import { furnishSummary, updateSummary } from "./summary.js";
import { Timeline } from "./timeline.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { TreePanel } from "./trees.js";
import { furnishVerdict, updateVerdict } from "./verdict.js";

/** @import { View } from "./state.js" */

export class Viewer {
  /**
   * @param {Index} index
   * @param {Reel} reel
   * @param {URLSearchParams} address
   */
  constructor(index, reel, address) {
    this.index = index;
    this.reel = reel;
    /** @type {import("./light.js").Light | null} */
    this.light = null;
    /** Why the view is not just what was asked for. It stands until the frame or the light changes. */
    this.notice = "";
    this.view = this.read(address);
    this.address = new Address(() => writeView(this.reel.id, this.reel.sheet, this.view));
    /** @type {Pane[]} */
    this.panes = [];
    /** @type {{ pane: Pane, place: number[] } | null} */
    this.pointer = null;
    this.timeline = new Timeline(this);
    this.treePanel = new TreePanel(this);
    this.playing = false;
    this.playTimer = 0;
    /** The page lags behind the view. */
    this.stale = false;
    /** Another reel is being opened, so the view is no longer that of the address. */
    this.leaving = false;
    /** @type {Promise<void> | null} Ends when the page shows the view. */
    this.work = null;

    wireControls(this);
    this.furnish();
    new ResizeObserver(() => this.change({})).observe(byId("panes"));
    new ResizeObserver(() => this.timeline.draw()).observe(byId("track"));
    addEventListener("resize", () => this.change({}));
    addEventListener("hashchange", () => this.visit(currentAddress()).catch(fail));
    addEventListener("scroll", () => this.point(null));
  }

  furnish() {
    this.pointer = null;
    furnishSummary(this);
    furnishVerdict(this);
    furnishControls(this);
    this.timeline.furnish();
  }

  /**
   * The view of this reel that an address asks for. Sets the light and the notice that go with it.
   * @param {URLSearchParams} address
   * @returns {View}
   */
  read(address) {
    const { view, notice } = readView(address, this.reel.sheet, this.index.pickers);
    this.light = lightNamed(this.reel, view.light);
    view.light = this.light?.name ?? "";
    this.notice = `${unmet(address, this.reel.id, view)} ${notice}`.trim();
    return view;
  }

  /** @param {URLSearchParams} address */
  async visit(address) {
    this.address.cancel();
    document.body.ariaBusy = "true";
    const id = reelOf(this.index, address);
    this.leaving = id !== this.reel.id;
    if (this.leaving) {
      this.reel = await Reel.open(id);
      this.furnish();
    }
    this.leaving = false;
    this.view = this.read(address);
    this.setPlaying(false);
  }

  /** @param {string} reel */
  switchTo(reel) {
    const { pickers, speed, tab, verdict } = this.view;
    this.address.remember();
    this.visit(new URLSearchParams({ reel, pickers: pickers.join(), speed: String(speed), tab, verdict })).catch(fail);
  }

  /** @param {Partial<View>} part */
  change(part) {
    if ("frame" in part || "light" in part) this.notice = "";
    Object.assign(this.view, part);
    this.stale = true;
    document.body.ariaBusy = "true";
    this.work ??= this.catchUp().catch(fail);
  }

  /**
   * A change that Back undoes.
   * @param {Partial<View>} part
   */
  jump(part) {
    this.address.remember();
    this.change(part);
  }

  /**
   * Lights a highlight at the event that shows it best, or puts it out if it is on view.
   * @param {string} name
   */
  show(name) {
    const { reel, view } = this;
    const highlight = reel.sheet.highlights.find((it) => it.name === name);
    if (!highlight || (view.light === name && !view.tab)) return this.change({ light: "" });
    this.jump({ light: name, camera: null, tab: "", pickers: pickersFor(reel.sheet, highlight, view.pickers) });
    this.goNear(highlight.at);
    this.work?.then(() => byId("main").scrollIntoView({ block: "start" }));
  }

  /** Changes that come while a frame is being sought are taken together. */
  async catchUp() {
    await null;
    while (this.stale) {
      this.stale = false;
      const { reel } = this;
      await reel.seek(this.view.frame);
      if (this.view.tab) await reel.unpackTrees();
      if (reel === this.reel) this.render();
    }
    this.work = null;
    if (this.leaving) return;
    document.body.ariaBusy = "false";
    this.address.publish();
    setTimeout(() => this.reel.prepare().catch(fail));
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
    byId("main").dataset.tab = view.tab;
    updateSummary(this);
    updateVerdict(this);
    updateControls(this);
    this.timeline.point(reel.frame);
    this.treePanel.update();
    panes.forEach((pane) => pane.label());
    panes.forEach((pane) => pane.draw());
    this.point(view.tab ? null : this.pointer);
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
    this.change({ frame });
    this.setPlaying(false);
  }

  /**
   * Goes to an event, or says that the file lacks it.
   * @param {NamedEvent} event
   */
  goNear(event) {
    const { frame, notice } = approach(this.reel.sheet, event);
    this.goTo(frame);
    this.notice = notice;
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
    clearTimeout(this.playTimer);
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
    this.playTimer = setTimeout(() => this.playOn(), 1000 / this.view.speed);
  }
}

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
