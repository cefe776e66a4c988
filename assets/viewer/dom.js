// Small helpers for the document. Every name from the program reaches it as text, never as markup.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page lacks ${selector}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => find(`#${id}`, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} colour as CSS spells it */
export function swatch(colour) {
  const element = make("i", "swatch");
  element.style.background = colour;
  return element;
}

export const grouped = new Intl.NumberFormat("en-US").format;

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * A number of bytes, spelled as the commands spell it.
 * @param {number} bytes
 */
export function sized(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(2)} ${"KMGT"[power - 1]}iB`;
}

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/**
 * A colour of the style sheet.
 * @param {string} name
 */
export const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Gives a canvas one pixel for each of the screen's that it covers.
 * @param {HTMLCanvasElement} canvas
 */
export function surface(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.max(1, Math.round(side * devicePixelRatio)),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the browser gives no canvas");
  return context;
}
