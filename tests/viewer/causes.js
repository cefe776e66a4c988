// What the verdict names, and what its buttons and the search light.

import assert from "node:assert/strict";

import { FILE, bytes, countPixels, number, pickers, pointAtColour, report, rowOf, shown, tooltip } from "./reading.js";

const amount = (page) => page.text("#light-amount");
const [MALLOC_USED, MALLOC_FREE] = [[0x2f, 0x7f, 0xe0], [0xe8, 0x43, 0x4f]];

/** 30 Quotes stay, 500 more and 40 Drafts die in the first cycle, and 25 Notes are born after the last. */
export async function dead(page) {
  await page.open(FILE, "#light=class:Draft&pickers=class");
  assert.equal(await amount(page), "none in this frame");
  assert.match(await page.text("#elsewhere"), /^Go to cycle \d+ end_mark$/);
  await page.click("#elsewhere");
  assert.equal(await amount(page), "0 live, 40 dead");

  await page.press("/");
  for (const key of [..."Quote", "Enter"]) await page.press(key);
  assert.equal(await amount(page), "30 live, 500 dead");
  await page.press("ArrowLeft");
  assert.equal(await amount(page), "530 slots, 500 soon found dead");
  await page.press("End");
  assert.equal(await amount(page), "30 slots");

  const [unknown, livesToTheEnd] = [[0x6d, 0x73, 0x80], [0xff, 0xe1, 0x4d]];
  const raised = unknown.map((channel) => Math.round(channel + (255 - channel) * 0.6));
  for (const [name, colour, death] of [["Note", raised, /^unknown/], ["Quote", livesToTheEnd, /^no marking finds/]]) {
    await page.open(FILE, `#light=class:${name}&pickers=fate&at=${await shown(page)}`);
    await pointAtColour(page, colour, 2);
    const told = await tooltip(page);
    assert.equal(told.title, name);
    assert.match(told.Death, death);
  }
}

/** Of samples/fragmentation.rb. */
export async function compaction(page) {
  const [{ cycle, moved, pages_before: before, pages_after: after }] = report().fragmentation.compactions;
  await page.open(FILE);
  assert.deepEqual(await page.texts("#verdict .alarming"), []);
  await page.click("#sparse");
  assert.equal(await shown(page), `${cycle - 1}.end_sweep`);
  assert.match(await amount(page), / pages$/);
  assert.ok(number(await amount(page)) >= 0.9 * (before - after), await amount(page));
  assert.ok((await countPixels(page, [0xff, 0xd8, 0x66], ".overlay")) > 0);

  await page.click(`${await rowOf(page, /^The compaction/)} .show`);
  for (const key of ["ArrowLeft", "ArrowLeft", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight"]) {
    assert.equal(number(await amount(page)), moved, key);
    await page.press(key);
  }
}

/** One worker leaks five classes, another only Ants, and a third nothing. */
export async function causes(page) {
  const [{ processes }, { causes: found, reel }] = [report(), report("worker.json")];
  assert.deepEqual(found.map((cause) => cause.class), ["Eel", "Dog", "Cat", "Bee", "Ant"]);
  await page.open(FILE, `#reel=${reel}&pickers=class`);
  assert.equal(await page.text("#causes"), "5 causes");
  assert.doesNotMatch(await page.text("#verdict"), /table/);
  for (const [rank, { class: name }] of found.entries()) {
    await page.click(`${await rowOf(page, new RegExp(`^Leak, .* ${name}, from`))} .show`);
    const lit = await amount(page);
    assert.match(await page.text("#light-label"), new RegExp(`^${name}`));
    const all = 20 * (60 - 10 * rank);
    assert.ok(number(lit) > 0.9 * all && number(lit) <= all + 1, `${lit} of ${all} ${name}`);
  }

  await page.open(FILE);
  const names = await page.texts("#reels option");
  const leaking = processes.filter((process) => process.leak).map((process) => process.reel);
  const idsOf = (word) => names.filter((name) => name.includes(word)).map((name) => name.split(" ")[0]);
  assert.deepEqual([idsOf(" · leaks ").sort(), idsOf("(parent)").length, names.length], [leaking.sort(), 1, 4]);
  assert.equal(leaking.length, 2);
  for (const id of leaking) await rowOf(page, new RegExp(`${id} (stands out|leaked too)`));

  const first = await page.run(() => document.querySelector("#reels").value);
  await page.click("#verdict .show:not([data-light])");
  await page.until((id) => !document.body.dataset.shown.startsWith(id), first);
  await page.run(() => window.history.back());
  await page.until((id) => document.body.dataset.shown.startsWith(id), first);
}

/** Freed memory, with a map of it. */
export async function allocator(page) {
  const cause = report().causes.find(({ kind }) => kind === "allocator");
  await page.open(FILE);
  await page.click(`${await rowOf(page, /^Allocator/)} .show`);
  assert.equal(await pickers(page), "age,memory");
  const lit = bytes(await amount(page));
  assert.ok(lit > 0.8 * cause.bytes && lit < 1.2 * cause.bytes, `${lit} of ${cause.bytes}`);
  const inPicture = (colour) => countPixels(page, colour, ".pane:last-child .heap");
  assert.ok((await inPicture(MALLOC_FREE)) > 0 && (await inPicture(MALLOC_USED)) === 0);
  assert.match(await page.text(".part.lit"), /^malloc freed/);
}

/** The same without a map. */
export async function unmapped(page) {
  const { ledgers } = report().memory;
  await page.open(FILE);
  const inLane = (colour) => countPixels(page, colour, "#track canvas");
  assert.ok((await inLane(MALLOC_USED)) > 0);
  await page.click(`${await rowOf(page, /^Allocator/)} .show`);
  assert.ok((await inLane(MALLOC_FREE)) > 0 && (await inLane(MALLOC_USED)) === 0);
  const most = Math.max(...ledgers.map((read) => read.parts.malloc_free));
  assert.ok(Math.abs(bytes(await amount(page)) - most) < most / 1000);
  assert.match(await page.text("#notice"), /--diagnose/);
  await page.click("#tab-holders");
  assert.match(await page.text("#tree"), /no reference graph; record with --diagnose/);
}
