// Turns mouse, wheel and fingers on an element into panning, zooming and pointing.

/**
 * Places are in CSS pixels from the element's top left corner.
 * @typedef {object} Gestures
 * @property {(dx: number, dy: number) => void} pan
 * @property {(factor: number, x: number, y: number) => void} zoom
 * @property {(place: number[] | null) => void} point
 */

/** A press that moves less than this many pixels is a tap. */
const TAP_SLACK = 4;

/**
 * @param {HTMLElement} element
 * @param {Gestures} on
 */
export function watchGestures(element, on) {
  /** @type {Map<number, number[]>} */
  const pressed = new Map();
  let dragging = false;
  const placeOf = (/** @type {MouseEvent} */ event) => {
    const box = element.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  /** @type {(a: number[], b: number[]) => number} */
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, placeOf(event));
    dragging = pressed.size > 1;
    on.point(dragging ? null : placeOf(event));
  });
  element.addEventListener("pointermove", (event) => {
    const [before, now] = [pressed.get(event.pointerId), placeOf(event)];
    if (!before) return on.point(now);
    dragging ||= distance(before, now) >= TAP_SLACK;
    if (!dragging) return;
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    pressed.set(event.pointerId, now);
    on.point(null);
    // The browser reports the first moves of a finger that scrolls the page, before it takes the gesture over.
    if (!other && event.pointerType === "touch" && getComputedStyle(element).touchAction !== "none") return;
    if (other) on.zoom(distance(now, other) / Math.max(distance(before, other), 1), other[0], other[1]);
    on.pan((now[0] - before[0]) / pressed.size, (now[1] - before[1]) / pressed.size);
  });
  element.addEventListener("lostpointercapture", (event) => pressed.delete(event.pointerId));
  element.addEventListener("pointercancel", () => on.point(null));
  element.addEventListener("pointerleave", (event) => event.pointerType === "touch" || on.point(null));
  element.addEventListener("dblclick", (event) => on.zoom(2, placeOf(event)[0], placeOf(event)[1]));
  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32);
      on.zoom(2 ** (-pixels / (event.ctrlKey ? 100 : 300)), placeOf(event)[0], placeOf(event)[1]);
    },
    { passive: false },
  );
}
