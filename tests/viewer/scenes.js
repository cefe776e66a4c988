// node scenes.js NAME[,NAME...] [ARGUMENT]: plays scenes on out/viewer.html, from tests/integration/viewer.rs.
// Whatever the scene, the page must log nothing and request nothing.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";

import { withPage } from "./browser.js";
import { allocator, causes, compaction, dead, unmapped } from "./causes.js";
import { controls, focus, history } from "./controls.js";
import { landmarks, narrowed } from "./omissions.js";
import { FILE, countPixels, number, pictures, pointAtColour, report, shown, tooltip } from "./reading.js";
import { laptop, phone, small } from "./screens.js";
import { flame, holders, ledger } from "./trees.js";

const HOSTILE = "</script><img src=x onerror=alert(1)>";
const KINDS = ["start", "end_mark", "end_sweep", "begin", "finish", "dump"];

const legendOf = (picker) => readFileSync(`out/frames/${picker}/legend.txt`, "utf8").trim().split("\n");

/** In the page: how many pixels of each pane differ from its PNG, and how many have each legend colour. */
async function compare(pictures, legends) {
  const canvases = [...document.querySelectorAll(".heap")];
  const results = pictures.map(async (picture, pane) => {
    const bitmap = await createImageBitmap(new Blob([Uint8Array.from(atob(picture), (it) => it.charCodeAt(0))]));
    const [{ width, height }, canvas] = [bitmap, canvases[pane]];
    const reference = new OffscreenCanvas(width, height).getContext("2d");
    reference.drawImage(bitmap, 0, 0);
    const copy = new OffscreenCanvas(width, height).getContext("2d");
    copy.drawImage(canvas, -Math.floor((canvas.width - width) / 2), -Math.floor((canvas.height - height) / 2));
    const [expected, actual] = [reference, copy].map(
      (it) => new Uint32Array(it.getImageData(0, 0, width, height).data.buffer),
    );
    const counts = new Map();
    for (const colour of expected) counts.set(colour, (counts.get(colour) ?? 0) + 1);
    const packed = (line) => parseInt(`ff${line.slice(-6).match(/../g).reverse().join("")}`, 16);
    return {
      differing: expected.filter((colour, at) => colour !== actual[at]).length,
      counts: legends[pane].map((line) => counts.get(packed(line)) ?? 0),
    };
  });
  return Promise.all(results);
}

/** The PNG of a frame such as `12.end_mark`. */
function framePath(picker, frame) {
  const [cycle, kind] = frame.split(".");
  return `out/frames/${picker}/${cycle.padStart(8, "0")}.${KINDS.indexOf(kind)}.png`;
}

async function expectFrames(page, pickers) {
  const name = await shown(page);
  const files = pickers.map((picker) => readFileSync(framePath(picker, name), "base64"));
  const results = await page.run(compare, files, pickers.map(legendOf));
  assert.deepEqual(results.map((it) => it.differing), pickers.map(() => 0), `${pickers} at ${name}`);
  assert.deepEqual((await page.texts(".entry .count")).map(number), results.flatMap((it) => it.counts));
}

async function pixels(page) {
  const pickers = readdirSync("out/frames");
  const png = readFileSync(`out/frames/age/${readdirSync("out/frames/age").sort()[0]}`);
  await page.resize(4 * (png.readUInt32BE(16) + 40), 2 * (png.readUInt32BE(20) + 250) + 500);
  await page.open(FILE, `#pickers=${pickers}&zoom=1`);
  const names = pickers.flatMap(legendOf).map((line) => line.split("\t")[0]);
  assert.deepEqual(await page.texts(".entry .name"), names);
  await expectFrames(page, pickers);
  for (const move of ["ArrowLeft", "ArrowLeft", "Home", "ArrowRight", "End", 0.3, 0.8, "PageUp", "PageDown"]) {
    await (typeof move === "string" ? page.press(move) : page.click("#track", move));
    await expectFrames(page, pickers);
  }
}

/** `slots` is the most that a page of this Ruby has. One may be lost to alignment. */
async function leak(page, slots) {
  const [found] = report().leaks;
  assert.deepEqual([found.class, found.objects], ["Ticket", 300]);
  await page.open(FILE, "#pickers=fate");
  assert.deepEqual(await page.texts("#verdict .text"), report().verdict.map((sentence) => sentence.text));
  await page.press("Home");
  await page.click("#verdict .clickable");
  assert.equal(parseInt(await shown(page)), found.last_cycle);
  assert.equal(await page.text("#light-amount"), "300 slots");

  // Tickets live to the end, and so do the 200,000 others, but those are dimmed.
  const livesToTheEnd = [0xff, 0xe1, 0x4d];
  const lit = await countPixels(page, livesToTheEnd);
  assert.ok(lit > 300 * 6 && lit <= 300 * 36, `${lit} pixels are lit`);
  await pointAtColour(page, livesToTheEnd, 2);
  assert.equal((await tooltip(page)).title, "Ticket");

  await page.open(FILE, "#pickers=class&zoom=1&light=class:Ticket");
  assert.equal(await page.text("#light-amount"), "300 slots");
  await page.open(FILE, "#pickers=class");
  await page.resize(2400, 1800);
  await page.settle();
  const swatch = await page.run(() => document.querySelector(".entry[title=Ticket] i").style.background);
  await pointAtColour(page, swatch.match(/\d+/g).map(Number));
  const told = await tooltip(page);
  assert.deepEqual([told.title, told.Type, told.Size], ["Ticket", "OBJECT", "40 bytes"]);
  assert.match(told.Site, /app\.rb:6 /);
  const [, inPage] = /^0x[0-9a-f]+, slot [\d,]+ of ([\d,]+)$/.exec(told.Page);
  assert.ok([0, 1].includes(slots - number(inPage)), told.Page);
  assert.ok(number(told.Birth) >= found.first_cycle && number(told.Birth) < found.last_cycle);
  assert.equal(told.Death, "no marking finds it dead");

  await page.choose(".pane select", "age");
  await pointAtColour(page, [0x5c, 0x2a, 0x5e]);
  assert.equal((await tooltip(page)).Death, `found dead in cycle ${found.last_cycle}`);
  await pointAtColour(page, [0, 0, 0]);
  assert.equal((await tooltip(page)).title, "Empty slot");
  await page.mouse("mouseMoved", await page.place("h1"));
  assert.equal(await tooltip(page), null);
}

async function fragmentation(page) {
  const { fragmentation: found, verdict } = report();
  const row = (about) => `#verdict li:nth-child(${verdict.findIndex((sentence) => sentence.about === about) + 1})`;
  await page.open(FILE);
  const outlines = () => countPixels(page, [0xff, 0xd8, 0x66], ".overlay");
  assert.equal(await outlines(), 0);
  await page.click(row("fragmentation"));
  assert.equal(await page.text("#light-amount"), `${found.nearly_empty_pages} pages`);
  assert.ok((await outlines()) > found.nearly_empty_pages * 20);
  await page.click(row("fragmentation"));
  assert.equal(await outlines(), 0);

  await page.open(FILE, `#light=finding:${verdict.findIndex((sentence) => sentence.about === "compaction")}`);
  assert.equal(await shown(page), `${found.compactions[0].cycle}.end_sweep`);
  assert.equal(number(await page.text("#light-amount")), found.compactions[0].moved);
  assert.ok((await countPixels(page, [0xff, 0x8a, 0xd0], "#track canvas")) > 0);
}

async function names(page, className) {
  await page.open(FILE);
  assert.equal(await page.text("#marker"), HOSTILE);
  assert.ok((await page.texts("#verdict .text"))[1].includes(` ${className}, from`));
  const entries = await page.texts(".entry .name");
  assert.ok(entries.includes(className) && entries.includes(`${HOSTILE}:1`), `${entries}`);
  const swatch = await page.run((name) => {
    return [...document.querySelectorAll(".entry")].find((it) => it.title === name).firstChild.style.background;
  }, className);
  await page.resize(2400, 1800);
  await page.settle();
  await pointAtColour(page, swatch.match(/\d+/g).map(Number));
  assert.equal((await tooltip(page)).title, className);
  await page.open(FILE, `#light=${encodeURIComponent(`class:${className}`)}&reel=${encodeURIComponent(HOSTILE)}`);
  assert.equal(await page.text("#light-label"), className);
  assert.equal(await page.run(() => document.images.length), 0);
  assert.ok((await countPixels(page, [0xff, 0xd8, 0x66], "#track canvas")) > 0);
}

async function thinned(page) {
  await page.open(FILE);
  const [, held, all] = /holds (\d+) of (\d+) cycles, evenly spread/.exec(await page.text("#notes"));
  await page.press("Home");
  const frames = [await shown(page)];
  while (!frames.at(-1).endsWith("finish")) frames.push(await page.press("ArrowRight").then(() => shown(page)));
  const cycles = frames.filter((frame) => frame.endsWith("start")).map((frame) => parseInt(frame));
  assert.deepEqual(frames.slice(1, -1), cycles.flatMap((cycle) => KINDS.slice(0, 3).map((it) => `${cycle}.${it}`)));
  assert.ok(cycles.length === Number(held) && held > 3 && all >= 150);
  const strides = cycles.slice(1).map((cycle, at) => cycle - cycles[at]);
  assert.ok(Math.max(...strides) <= (4 * all) / held, `${cycles}`);
}

async function processes(page) {
  await page.open(FILE);
  const ids = await page.run(() => [...document.querySelector("#reels").options].map((option) => option.value));
  assert.equal(ids.length, 24);
  assert.match(await page.text("#notes"), /leaves out 2 of 26 reels/);
  await page.choose(".pane select", "birth");
  await page.choose("#reels", ids[5]);
  await page.until((id) => location.hash.includes(`reel=${id}&`), ids[5]);
  assert.match(await page.text("#subtitle"), new RegExp(`process ${parseInt(ids[5])} `));
  assert.equal(await page.run(() => document.querySelector(".pane select").value), "birth");
  await page.open(FILE, `#reel=${ids[5]}&light=class:Worker`);
  assert.equal(await page.text("#light-amount"), "777 slots");
  await page.choose("#reels", ids[0]);
  await page.until((id) => document.body.dataset.shown.startsWith(id), ids[0]);
}

async function dumps(page) {
  await page.open(FILE);
  assert.equal(await page.text("#headline"), "dump 3");
  const [, objects] = /^(?:Leak|Growth), .*? (\d+) Ticket/.exec(await page.text("#verdict .text"));
  assert.equal(objects, "80");
  await page.click("#verdict .clickable");
  assert.equal(await page.text("#light-amount"), "80 slots");
}

async function gap(page) {
  await page.open(FILE);
  assert.ok((await countPixels(page, [0xf0, 0x47, 0x5a], "#track canvas")) > 0);
  assert.equal(await page.run(() => document.querySelector("#key-gaps").hidden), false);
}

const colourOf = (line) => line.slice(-6).match(/../g).map((hex) => parseInt(hex, 16));
const entryColour = (picker, name) => colourOf(legendOf(picker).find((line) => line.startsWith(`${name}\t`)));

/** In the page: how many pixels of a PNG have each colour. */
async function countInPicture(picture, colours) {
  const bitmap = await createImageBitmap(new Blob([Uint8Array.from(atob(picture), (it) => it.charCodeAt(0))]));
  const pen = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  pen.drawImage(bitmap, 0, 0);
  const pixels = new Uint32Array(pen.getImageData(0, 0, bitmap.width, bitmap.height).data.buffer);
  const packed = colours.map((colour) => new Uint32Array(Uint8Array.of(...colour, 255).buffer)[0]);
  return packed.map((wanted) => pixels.filter((pixel) => pixel === wanted).length);
}

/** `heapStart` is the address at which the program's main arena begins. */
async function memory(page, heapStart) {
  const first = (picker) => readFileSync(`out/frames/${picker}/${readdirSync(`out/frames/${picker}`).sort()[0]}`);
  const zoom = first("memory").readUInt32BE(16) / first("age").readUInt32BE(16);
  const colours = legendOf("memory").map(colourOf);
  const expectRead = async (frame) => {
    const counts = await page.run(countInPicture, readFileSync(framePath("memory", frame), "base64"), colours);
    for (const [entry, text] of (await page.texts(".entry .count")).entries()) {
      assert.equal(await countPixels(page, colours[entry]), counts[entry], `${legendOf("memory")[entry]} at ${frame}`);
      const unit = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20 }[text.split(" ")[1]];
      assert.ok(Math.abs(parseFloat(text) - (counts[entry] * 4096) / unit) < 0.006, text);
    }
  };
  await page.open(FILE, `#pickers=memory&zoom=${zoom}`);
  const marking = await shown(page);
  await expectRead(marking);
  assert.equal(await page.text(".age"), "");
  await page.press("ArrowRight");
  await expectRead(marking);
  assert.equal(await page.text(".age"), `as of cycle ${parseInt(marking)} end_mark`);
  await page.press("Home");
  await expectRead(await shown(page));

  await page.open(FILE, "#pickers=memory,age");
  await pointAtColour(page, entryColour("memory", "malloc in use"), 1);
  const [Address, title] = [heapStart, "malloc in use"];
  const read = `cycle ${parseInt(marking)} end_mark`;
  assert.deepEqual(await tooltip(page), { title, Size: "4 KiB", Band: "arena", Address, "Read at": read });
  await pointAtColour(page, entryColour("memory", "files"), 1);
  assert.deepEqual(await tooltip(page), { title: "files", Size: "4 KiB", Band: "files", "Read at": read });

  const [, slotsBefore] = await pictures(page);
  await page.click('.entry[title="malloc free"]');
  assert.equal(await page.text("#light-amount"), await page.text('.entry[title="malloc free"] .count'));
  assert.equal(await countPixels(page, entryColour("memory", "malloc in use")), 0);
  assert.ok((await countPixels(page, entryColour("memory", "malloc free"))) > 0);
  assert.equal((await pictures(page))[1], slotsBefore);
}

/** `worker` is the process that writes to its parent's objects. */
async function shared(page, worker) {
  await page.open(FILE, "#zoom=1");
  assert.match(await page.text("#subtitle"), new RegExp(`process ${worker} `));
  await expectFrames(page, ["shared"]);
  await pointAtColour(page, entryColour("shared", "private"));
  assert.equal((await tooltip(page)).Memory, "private");
  await page.press("Home");
  const begin = parseInt(await shown(page));
  await expectFrames(page, ["shared"]);
  assert.equal(await page.text(".age"), "");
  await page.press("ArrowRight");
  assert.equal(await page.text(".age"), `as of cycle ${begin} begin`);
  await pointAtColour(page, entryColour("shared", "shared"));
  const told = await tooltip(page);
  assert.deepEqual([told.Memory, told["Read at"]], ["shared", `cycle ${begin} begin`]);
}

async function damaged(page) {
  const whole = readFileSync(FILE, "utf8");
  writeFileSync("damaged.html", whole.replace(/(\/looks">.{20}).{8}/, "$1"));
  await page.open("damaged.html").catch(() => {});
  assert.match(await page.text("#status"), /cannot be shown.*heapreel view/);
  assert.ok(page.errors.splice(0).length > 0);
}

const SCENES = {
  pixels, controls, phone, leak, fragmentation, names, thinned, processes, dumps, gap, memory, shared, damaged,
  focus, history, laptop, small, dead, compaction, causes, allocator, unmapped, landmarks, narrowed, holders, flame,
  ledger,
};

await withPage(async (page) => {
  for (const name of process.argv[2].split(",")) {
    await page.resize(1366, 768);
    await SCENES[name](page, process.argv[3]);
  }
  assert.deepEqual(page.errors, []);
  assert.deepEqual(page.requests.filter((url) => !/^file:.*\.html$/.test(url)), []);
});
