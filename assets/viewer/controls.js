// The buttons, lists and keys that belong to no one pane.

import { byId, find, grouped } from "./dom.js";
import { SPEEDS } from "./state.js";

/** @import { Viewer } from "./main.js" */

const [reelList, speedList, onlyList] = ["#reels", "#speed", "#only"].map((id) => find(id, HTMLSelectElement));
const search = find("#search", HTMLInputElement);
const help = find("#help", HTMLDialogElement);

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
    ["light", ["Escape"], () => viewer.change({ light: "" })],
    ["keys", ["?"], () => help.showModal()],
  ];
  for (const [button, , action] of actions) if (button) byId(button).onclick = action;
  document.onkeydown = (event) => {
    const { target, key } = event;
    const isOwn =
      (target === search && key !== "Escape") ||
      (target instanceof HTMLSelectElement && key !== "Escape") ||
      (target instanceof HTMLButtonElement && key === " ");
    const pressed = event.shiftKey && key.startsWith("Arrow") ? `Shift+${key}` : key;
    const action = actions.find(([, keys]) => keys.includes(pressed))?.[2];
    if (!action || isOwn || help.open || event.metaKey || event.ctrlKey !== event.altKey) return;
    event.preventDefault();
    if (target === search) search.blur();
    action();
  };
  // A control that the mouse has used gives up the focus, or it would take the next key for itself.
  let byMouse = false;
  document.addEventListener("pointerdown", () => (byMouse = true));
  document.addEventListener("keydown", () => (byMouse = false));
  document.onclick = ({ target }) => {
    if (byMouse && target instanceof Element) target.closest("button")?.blur();
  };
  document.onchange = ({ target }) => {
    if (byMouse && target instanceof HTMLSelectElement) target.blur();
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
 * Isolates the class of the name typed, or else the shortest one that contains it.
 * @param {Viewer} viewer
 */
function findClass(viewer) {
  const wanted = search.value.trim();
  if (!wanted) return;
  const near = viewer.reel.classes().filter((name) => name.toLowerCase().includes(wanted.toLowerCase()));
  const name = near.includes(wanted) ? wanted : near.sort((a, b) => a.length - b.length).at(0);
  if (name === undefined) {
    search.setCustomValidity("No frame has a class of such a name.");
    search.reportValidity();
    return;
  }
  search.value = "";
  search.blur();
  viewer.change({ light: `class:${name}` });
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
  reelList.value = reel.id;
}

/** @param {Viewer} viewer */
export function updateControls({ reel, view, playing, panes }) {
  speedList.value = String(view.speed);
  onlyList.value = view.only;
  byId("play").setAttribute("aria-label", playing ? "Pause" : "Play");
  byId("position").textContent = `${grouped(reel.frame + 1)} / ${grouped(reel.sheet.frames.length)}`;
  byId("fit").textContent = view.camera ? `${+view.camera.zoom.toPrecision(2)}×` : "Fit";
  byId("add").toggleAttribute("disabled", panes.length >= reel.sheet.pickers.length);
}
