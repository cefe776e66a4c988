// The ledger's lane, the holder tree and the flame graph, against the figures of the commands.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { FILE, bytes, report } from "./reading.js";

/** Sizes are spelled to two decimals. */
const assertNear = (text, expected) =>
  assert.ok(Math.abs(bytes(text) - expected) <= expected / 150, `${text} is not ${expected} bytes`);

/** In the page: how many pixels of the timeline's last column have each part's colour. */
function heightsAtTheEnd() {
  const canvas = document.querySelector("#track canvas");
  const copy = new OffscreenCanvas(1, canvas.height).getContext("2d");
  copy.drawImage(canvas, 1 - canvas.width, 0);
  const { data } = copy.getImageData(0, 0, 1, canvas.height);
  const colours = Array.from({ length: canvas.height }, (_, y) => `rgb(${data.slice(4 * y, 4 * y + 3).join(", ")})`);
  const swatches = [...document.querySelectorAll(".part .swatch")];
  return swatches.map(({ style }) => colours.filter((colour) => colour === style.backgroundColor).length);
}

export async function ledger(page) {
  const { parts } = report().memory.ledger;
  await page.open(FILE);
  await page.press("End");
  const keys = ["files", "stacks", "jit", "other", "live_slots", "free_slots", "malloc_used", "malloc_free"];
  const counts = await page.texts(".part .count");
  assert.equal(counts.length, keys.length);
  keys.forEach((key, part) => assertNear(counts[part], parts[key]));

  const heights = await page.run(heightsAtTheEnd);
  const perByte = heights.reduce((sum, height) => sum + height) / report().memory.ledger.rss;
  assert.ok(perByte * report().memory.ledger.rss > 20, `${heights}`);
  keys.forEach((key, part) => assert.ok(Math.abs(heights[part] - parts[key] * perByte) < 2, `${key} in ${heights}`));
}

/** In the page: the rows under a row, or at the top. */
function rowsUnder(selector) {
  const group = selector ? document.querySelector(selector).nextSibling : document.querySelector(".holders").lastChild;
  const cells = (row) => [".bytes", ".objects", ".path"].map((css) => row.querySelector(css).textContent);
  return [...group.children].map(cells);
}

/** 300 Tickets leak into `$tickets`, and `$steady` holds 200,000 Objects. */
export async function holders(page) {
  const held = JSON.parse(readFileSync("holders.json", "utf8"));
  await page.open(FILE);
  await page.click("#tab-holders");
  const expectSum = async () => {
    const rows = await page.run(rowsUnder, "");
    const sum = rows.reduce((all, [size]) => all + bytes(size), 0);
    assert.ok(Math.abs(sum - held.bytes) < held.bytes / 200, `${sum} of ${held.bytes}`);
    return rows;
  };
  const rows = await expectSum();
  assert.equal(rows[0][2], "$steady → Array");
  assertNear(rows[0][0], held.paths.find(({ path }) => path.join() === "$steady,Array").retained_bytes);
  await page.click(".holders summary");
  assert.deepEqual(await page.run(rowsUnder, ".holders summary"), [["7.63 MiB", "200,000", "Object"]]);
  await page.click(".holders > div > .holder .others");
  assert.ok((await expectSum()).length > rows.length);

  assert.deepEqual([await page.text(".cause .objects"), await page.text(".cause .steps")], ["300", "Ticket"]);
  await page.click(".cause .show");
  assert.match(await page.text("#light-label"), /^Ticket/);
  assert.ok(await page.run(() => document.querySelector(".heap").clientWidth > 0));
}

export async function flame(page) {
  const lines = readFileSync("live.folded", "utf8").trim().split("\n");
  const total = (wanted) =>
    lines.filter((line) => wanted.test(line)).reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  const bars = () =>
    page.run(() =>
      [...document.querySelectorAll(".bar")].map(({ title, style, classList }) => ({
        size: title.split(" (")[0],
        label: title.split("%) ")[1],
        width: parseFloat(style.width),
        isApp: classList.contains("app"),
      })),
    );
  await page.open(FILE, "#tab=flame");
  const whole = await bars();
  assertNear(whole[0].size, total(/./));
  const steady = whole.find(({ label }) => label.includes("app.rb:2 "));
  assertNear(steady.size, total(/app\.rb:2 /));
  assert.ok(Math.abs(steady.width - (100 * total(/app\.rb:2 /)) / total(/./)) < 0.1);
  whole.forEach(({ label, isApp }) => assert.equal(isApp, /app\.rb:\d/.test(label), label));

  await page.click('.bar[title*="app.rb:2 "]');
  assert.equal((await bars()).find(({ label }) => label === steady.label).width, 100);
  await page.click(".whole");
  assert.deepEqual(await bars(), whole);

  await page.choose("#tree-choice", "the application's frames");
  await page.until(() => location.hash.includes("tree=1"));
  assert.equal((await bars())[0].size, whole[0].size);
}
