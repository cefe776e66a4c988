// Ways to read what the viewer shows.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

export const FILE = "out/viewer.html";

export const report = (file = "report.json") => JSON.parse(readFileSync(file, "utf8"));

export const number = (text) => Number(text.replace(/\D/g, ""));

/** The frame on view, such as `12.end_mark`. */
export const shown = (page) => page.run(() => document.body.dataset.shown.split("/")[1]);

/** In the page: where a canvas has a colour. It is copied, since Chromium warns of a canvas that is read often. */
function placesOf(selector, colour) {
  const canvas = document.querySelector(selector);
  const { width, height } = canvas;
  const copy = new OffscreenCanvas(width, height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const pixels = new Uint32Array(copy.getImageData(0, 0, width, height).data.buffer);
  const [wanted] = new Uint32Array(Uint8Array.of(...colour, 255).buffer);
  const [box, first] = [canvas.getBoundingClientRect(), pixels.indexOf(wanted)];
  return {
    count: pixels.filter((pixel) => pixel === wanted).length,
    first: { x: box.left + (first % width) + 0.5, y: box.top + Math.floor(first / width) + 0.5 },
  };
}

export const countPixels = async (page, colour, selector = ".heap") =>
  (await page.run(placesOf, selector, colour)).count;

/** Points at the first pixel of a colour, or a few pixels to its right and below. */
export async function pointAtColour(page, colour, inset = 0) {
  const { x, y } = (await page.run(placesOf, ".heap", colour)).first;
  await page.mouse("mouseMoved", { x: x + inset, y: y + inset });
}

/** A digest of each pane's pixels. */
export async function pictures(page) {
  const encoded = await page.run(() => [...document.querySelectorAll(".heap")].map((it) => it.toDataURL()));
  return encoded.map((picture) => createHash("sha1").update(picture).digest("hex"));
}

/** The tooltip's title and rows; null if there is none. */
export const tooltip = (page) =>
  page.run(() => {
    const box = document.querySelector("#tooltip");
    const rows = [...box.querySelectorAll("dt")].map((name) => [name.textContent, name.nextSibling.textContent]);
    return box.hidden ? null : { title: box.firstChild.textContent, ...Object.fromEntries(rows) };
  });

/** The selector of the verdict's row whose text matches. */
export async function rowOf(page, pattern) {
  const texts = await page.texts("#verdict .text");
  const index = texts.findIndex((text) => pattern.test(text));
  if (index < 0) throw new Error(`no sentence matches ${pattern}: ${texts}`);
  return `#verdict li:nth-child(${index + 1})`;
}

/** Where an element lies in the window. */
export const box = (page, selector) =>
  page.run((css) => document.querySelector(css).getBoundingClientRect().toJSON(), selector);

/** Such as `1.50 MiB`. */
export const bytes = (text) => parseFloat(text) * 1024 ** ["B", "KiB", "MiB", "GiB"].indexOf(text.split(" ")[1]);

export const pickers = (page) =>
  page.run(() => [...document.querySelectorAll(".pane select")].map((it) => it.value).join());
