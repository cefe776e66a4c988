// The page on a small laptop, and on phones.

import assert from "node:assert/strict";

import { FILE, box, pictures, shown, tooltip } from "./reading.js";

/** In the page: the size of the first pane's picture, without the background around it. */
function sizeOfHeap() {
  const { width, height } = document.querySelector(".heap");
  const copy = new OffscreenCanvas(width, height).getContext("2d");
  copy.drawImage(document.querySelector(".heap"), 0, 0);
  const pixels = new Uint32Array(copy.getImageData(0, 0, width, height).data.buffer);
  const [columns, rows] = [new Set(), new Set()];
  pixels.forEach((pixel, at) => pixel !== pixels[0] && columns.add(at % width) && rows.add(Math.floor(at / width)));
  return [columns, rows].map((it) => Math.max(...it) - Math.min(...it) + 1);
}

/** In the page: for each list, how many rows are out of sight below, and what it says of that. */
function rowsBelow() {
  return [...document.querySelectorAll(".list")].map(({ firstElementChild: list, lastElementChild: more }) => {
    const edge = (more.hidden ? list.getBoundingClientRect().bottom : more.getBoundingClientRect().top) + 4;
    const below = [...list.children].filter((row) => row.getBoundingClientRect().bottom > edge).length;
    return [below, more.hidden ? 0 : Number(more.textContent.replace(/\D/g, ""))];
  });
}

async function expectListsToSayWhatTheyHide(page) {
  const lists = await page.run(rowsBelow);
  lists.forEach(([below, said]) => assert.equal(said, below));
  return lists.reduce((sum, [below]) => sum + below, 0);
}

export async function laptop(page) {
  await page.resize(1366, 650);
  await page.open(FILE);
  assert.equal(await page.run(() => document.documentElement.scrollHeight), 650);
  const [width, height] = await page.run(sizeOfHeap);
  assert.ok(width >= 400 && height >= 220, `${width} by ${height}`);
  const area = (selector) => box(page, selector).then((it) => it.width * it.height);
  for (const other of ["#side", "footer"]) assert.ok((await area("#panes")) > (await area(other)), other);

  assert.ok((await expectListsToSayWhatTheyHide(page)) > 0);
  for (let left = 20; left > 0 && (await page.texts(".pane:last-child .more:not([hidden])")).length > 0; left--) {
    await page.click(".pane:last-child .more");
    await expectListsToSayWhatTheyHide(page);
  }
  assert.deepEqual((await page.run(rowsBelow)).at(-1), [0, 0]);

  const open = await area("#panes");
  await page.click("#fold");
  assert.ok((await area("#verdict")) === 0 && (await area("#panes")) > 1.2 * open);
  await page.until(() => location.hash.includes("verdict=folded"));
  await page.press("v");
  assert.equal(await area("#panes"), open);
}

/** In the page: what sticks out at a side. */
function overhanging() {
  const parts = [...document.querySelectorAll("button, select, input, canvas, h1, .part, .holder")];
  const sticksOut = ({ left, right, width }) => width > 0 && (left < 0 || right > innerWidth + 0.5);
  return parts.filter((it) => sticksOut(it.getBoundingClientRect())).map((it) => it.id || it.className);
}

/** On each, a Show brings a whole picture into view, between the headline and the timeline. */
export async function small(page) {
  await page.open(FILE);
  for (const [width, height] of [[320, 568], [390, 720], [844, 390], [568, 320], [800, 600]]) {
    const size = `${width}x${height}`;
    await page.resize(width, height);
    await page.settle();
    await page.run(() => document.querySelector("#verdict .show").click());
    await page.settle();
    const boxes = [".words", ".stage", "#transport"].map((selector) => box(page, selector));
    const [headline, stage, transport] = await Promise.all(boxes);
    assert.ok(headline.top >= 0 && headline.bottom <= stage.top && stage.bottom <= transport.top + 1, size);
    assert.ok(stage.height >= 140 && (await box(page, "#track")).bottom <= height, size);
    await expectListsToSayWhatTheyHide(page);
    for (const tab of ["heap", "holders", "flame", "heap"]) {
      await page.run((id) => document.getElementById(id).click(), `tab-${tab}`);
      await page.settle();
      assert.deepEqual(await page.run(overhanging), [], `${tab} at ${size}`);
      assert.ok((await page.run(() => document.documentElement.scrollWidth)) <= width, `${tab} at ${size}`);
    }
    await page.press("Escape");
  }
}

async function swipeUp(page, { x, y }) {
  await page.touch("touchStart", { x, y });
  for (const by of [6, 12, 30, 60, 90]) await page.touch("touchMove", { x: x + by / 10, y: y - by });
  // A finger that rests before it lifts does not fling the page.
  await new Promise((done) => setTimeout(done, 150));
  await page.touch("touchMove", { x: x + 9, y: y - 91 });
  await page.touch("touchEnd");
}

export async function phone(page) {
  await page.resize(390, 720, 2);
  await page.open(FILE);
  assert.ok(await page.run(() => document.querySelector(".heap").width <= 2 * 390));
  const before = [await pictures(page), await shown(page)];
  for (const over of [".overlay", ".overlay", "#track"]) {
    const [scrolled, { top, bottom }] = [await page.run(() => scrollY), await box(page, over)];
    const floor = over === "#track" ? bottom : Math.min(bottom, (await box(page, "#transport")).top);
    await swipeUp(page, { x: 150, y: (top + floor) / 2 });
    await page.until((from) => scrollY > from + 30, scrolled);
    assert.deepEqual([await pictures(page), await shown(page)], before, over);
  }
  await page.run(() => document.querySelector(".pane:last-child").scrollIntoView());
  const headline = await box(page, "#headline");
  assert.ok(headline.top >= 0 && headline.bottom < 40, "the cycle stays in view");

  await page.run(() => document.querySelector("main").scrollIntoView());
  const { x, y } = await page.place(".overlay", 0.5, 0.3);
  const touch = (type, ...across) => page.touch(type, ...across.map((dx) => ({ x: x + dx, y })));
  await touch("touchStart", -10, 10);
  for (const apart of [40, 80]) await touch("touchMove", -apart, apart);
  await touch("touchEnd");
  assert.ok(parseFloat(await page.text("#fit")) > 2, "pinching zooms");

  const told = [];
  for (const dx of [-50, 50]) {
    await touch("touchStart", dx);
    await touch("touchEnd");
    told.push(await tooltip(page));
  }
  assert.ok(told.some(Boolean), "a tap tells of a slot");
  await page.touch("touchStart", await page.place("#track", 0.3));
  await page.touch("touchEnd");
  assert.notEqual(await shown(page), before[1], "a tap on the timeline goes there");
}
