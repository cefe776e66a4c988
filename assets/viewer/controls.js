// The buttons, lists and keys that belong to no one pane.

import { byId, find, grouped } from "./dom.js";
import { SPEEDS, TABS } from "./state.js";
import { toggleVerdict } from "./verdict.js";

/** @import { Viewer } from "./main.js" */

const [reelList, speedList, onlyList] = ["#reels", "#speed", "#only"].map((id) => find(id, HTMLSelectElement));
const search = find("#search", HTMLInputElement);
const help = find("#help", HTMLDialogElement);

/** @param {string} tab */
const tabButton = (tab) => byId(`tab-${tab || "heap"}`);

/** How far a key pans, in CSS pixels. */
const PAN_STEP = 60;

/** @param {Viewer} viewer */
export function wireControls(viewer) {
  const hasten = (/** @type {number} */ by) =>
    viewer.change({ speed: SPEEDS[SPEEDS.indexOf(viewer.view.speed) + by] ?? viewer.view.speed });
  // Powers of two give every slot the same number of pixels.
  const zoom = (/** @type {number} */ by) => {
    const now = viewer.panes[0].camera().zoom;
    viewer.panes[0].zoom(2 ** ((by > 0 ? Math.floor : Math.ceil)(Math.log2(now) + by * 1.2)) / now);
  };
  const addPane = () => {
    const { pickers } = viewer.view;
    const unused = viewer.reel.sheet.pickers.find(({ name }) => !pickers.includes(name));
    const hasRoom = pickers.length < viewer.reel.sheet.pickers.length;
    if (unused && hasRoom) viewer.change({ pickers: [...pickers, unused.name] });
  };

  /** @type {[button: string, keys: string[], action: () => void][]} */
  const actions = [
    ["play", [" ", "k"], () => viewer.setPlaying(!viewer.playing)],
    ["back", ["ArrowLeft"], () => viewer.step(-1)],
    ["forward", ["ArrowRight"], () => viewer.step(1)],
    ["", ["Shift+ArrowLeft", "PageUp"], () => viewer.step(-10)],
    ["", ["Shift+ArrowRight", "PageDown"], () => viewer.step(10)],
    ["first", ["Home"], () => viewer.goTo(0)],
    ["last", ["End"], () => viewer.goTo(viewer.reel.sheet.frames.length - 1)],
    ["", ["["], () => hasten(-1)],
    ["", ["]"], () => hasten(1)],
    ["zoom-in", ["+", "="], () => zoom(1)],
    ["zoom-out", ["-"], () => zoom(-1)],
    ["fit", ["0"], () => viewer.change({ camera: null })],
    ["", ["w"], () => viewer.panes[0].pan(0, PAN_STEP)],
    ["", ["a"], () => viewer.panes[0].pan(PAN_STEP, 0)],
    ["", ["s"], () => viewer.panes[0].pan(0, -PAN_STEP)],
    ["", ["d"], () => viewer.panes[0].pan(-PAN_STEP, 0)],
    ["add", ["p"], addPane],
    ["", ["/"], () => search.focus()],
    ["sparse", ["e"], () => viewer.show("pages")],
    ["fold", ["v"], () => toggleVerdict(viewer)],
    ["light", ["Escape"], () => viewer.change({ light: "" })],
    ["keys", ["?"], () => help.showModal()],
  ];
  for (const [button, , action] of actions) if (button) byId(button).onclick = action;
  for (const tab of TABS) tabButton(tab).onclick = () => tab === viewer.view.tab || viewer.jump({ tab, tree: 0 });
  const isOwn = watchFocus();
  document.onkeydown = (event) => {
    const { target, key } = event;
    const pressed = event.shiftKey && key.startsWith("Arrow") ? `Shift+${key}` : key;
    const action = actions.find(([, keys]) => keys.includes(pressed))?.[2];
    if (!action || isOwn(event) || help.open || event.metaKey || event.ctrlKey !== event.altKey) return;
    event.preventDefault();
    if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) target.blur();
    action();
  };

  reelList.replaceChildren(...viewer.index.reels.map(({ id, name }) => new Option(name, id)));
  reelList.hidden = viewer.index.reels.length < 2;
  reelList.onchange = () => viewer.switchTo(reelList.value);
  speedList.replaceChildren(...SPEEDS.map((speed) => new Option(`${speed} fps`, String(speed))));
  speedList.onchange = () => viewer.change({ speed: Number(speedList.value) });
  onlyList.onchange = () => viewer.change({ only: onlyList.value });
  search.oninput = () => search.setCustomValidity("");
  search.onchange = () => findClass(viewer);
}

/**
 * A control keeps the focus after it is used, and would take the next key for itself. It gets keys only if the
 * keyboard led to it, and until it is dismissed.
 * @returns {(event: KeyboardEvent) => boolean} whether a key is for the control that has the focus
 */
function watchFocus() {
  let byKeyboard = true;
  const isList = (/** @type {EventTarget | null} */ target) => target instanceof HTMLSelectElement;
  const letGo = () => document.activeElement instanceof HTMLElement && document.activeElement.blur();
  document.addEventListener("pointerdown", () => (byKeyboard = false));
  document.addEventListener("keydown", ({ key }) => (byKeyboard ||= key === "Tab"));
  // An open list takes the press of Escape for itself, and the page hears only of its release.
  document.addEventListener("keyup", ({ key, target }) => key === "Escape" && isList(target) && letGo());
  document.addEventListener("change", ({ target }) => !byKeyboard && isList(target) && letGo());
  help.addEventListener("close", letGo);
  return ({ target, key }) => {
    if (key === "Escape" || !(target instanceof Element)) return false;
    if (isList(target)) return byKeyboard && key !== "ArrowLeft" && key !== "ArrowRight";
    return target === search || (byKeyboard && key === " " && target.matches("button, summary"));
  };
}

/**
 * Isolates the class of the name typed, or else the shortest one that contains it.
 * @param {Viewer} viewer
 */
function findClass(viewer) {
  const wanted = search.value.trim();
  if (!wanted) return;
  const [held, { classesLeftOut }] = [viewer.reel.classes(), viewer.reel.sheet];
  const near = [...held, ...classesLeftOut].filter((name) => name.toLowerCase().includes(wanted.toLowerCase()));
  const name = near.includes(wanted) ? wanted : near.sort((a, b) => a.length - b.length).at(0);
  if (name === undefined || !held.includes(name)) {
    const elsewhere = `No frame has ${name}; it may be in the events that this file leaves out.`;
    search.setCustomValidity(name === undefined ? "No frame has a class of such a name." : elsewhere);
    search.reportValidity();
    return;
  }
  search.value = "";
  search.blur();
  viewer.jump({ light: `class:${name}` });
}

/**
 * Sets up for the viewer's reel.
 * @param {Viewer} viewer
 */
export function furnishControls({ reel }) {
  const kinds = ["start", "end_mark", "end_sweep"].filter((kind) => reel.sheet.frames.some((it) => it.kind === kind));
  onlyList.replaceChildren(new Option("all events", ""), ...kinds.map((kind) => new Option(kind, kind)));
  onlyList.hidden = kinds.length < 2;
  byId("classes").replaceChildren(...reel.classes().sort().map((name) => new Option("", name)));
  byId("sparse").hidden = !reel.sheet.highlights.some(({ name }) => name === "pages");
  reelList.value = reel.id;
}

/** @param {Viewer} viewer */
export function updateControls({ reel, view, playing, panes }) {
  speedList.value = String(view.speed);
  onlyList.value = view.only;
  for (const tab of TABS) tabButton(tab).ariaPressed = String(tab === view.tab);
  byId("play").setAttribute("aria-label", playing ? "Pause" : "Play");
  byId("position").textContent = `${grouped(reel.frame + 1)} / ${grouped(reel.sheet.frames.length)}`;
  byId("fit").textContent = view.camera ? `${+view.camera.zoom.toPrecision(2)}×` : "Fit";
  byId("add").toggleAttribute("disabled", panes.length >= reel.sheet.pickers.length);
}
