// Files that hold only some of a reel's 2,000 cycles.

import assert from "node:assert/strict";

import { FILE, countPixels, report, rowOf, shown } from "./reading.js";

const PAUSE = [0xa9, 0x8b, 0xe8];
const COMPACTION = [0xff, 0x8a, 0xd0];

/** In the page: the place of the timeline's highest pixel of a colour. */
function highest(colour) {
  const canvas = document.querySelector("#track canvas");
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const pixels = new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
  const first = pixels.indexOf(new Uint32Array(Uint8Array.of(...colour, 255).buffer)[0]);
  const { left, top } = canvas.getBoundingClientRect();
  return { x: Math.round(left + (first % canvas.width)), y: Math.round(top + Math.floor(first / canvas.width) + 2) };
}

export async function landmarks(page) {
  const { gc, fragmentation } = report();
  await page.open(FILE);
  const clickAt = async ({ x, y }) => {
    const place = { x, y };
    await page.drag(place, place);
    assert.equal(await page.text("#notice"), "");
    return parseInt(await shown(page));
  };
  const mark = await page.run(highest, COMPACTION);
  for (const off of [-2, 0, 2]) {
    assert.equal(await clickAt({ ...mark, x: mark.x + off }), fragmentation.compactions[0].cycle);
  }
  // The lane cannot tell apart pauses that differ by less than one of its pixels.
  const cycle = await clickAt(await page.run(highest, PAUSE));
  const pauses = gc.cycles.map((row) => row.longest_pause_ms);
  assert.ok(gc.cycles.find((row) => row.cycle === cycle).longest_pause_ms > 0.9 * Math.max(...pauses), `${cycle}`);

  // Which cycles stand out differs from run to run, so it walks on to a hole.
  await page.open(FILE, "#at=1249.end_mark&only=end_mark");
  let [held, next] = [0, parseInt(await shown(page))];
  assert.ok(Math.abs(next - 1249) < 50, `${next}`);
  do {
    await page.press("ArrowRight");
    [held, next] = [next, parseInt(await shown(page))];
  } while (next > held && next - held < 3);
  const missing = held + 1;
  await page.open(FILE, `#at=${missing}.end_mark`);
  assert.equal(await shown(page), `${held}.end_mark`);
  assert.match(await page.text("#notice"), new RegExp(`leaves out cycle ${missing} end_mark.*--gc ${missing}`));
  await page.press("ArrowLeft");
  assert.equal(await page.text("#notice"), "");
  await page.open(FILE, "#at=99999.end_mark");
  assert.match(await page.text("#notice"), /The recording has no cycle 99999/);
}

export async function narrowed(page) {
  const { cycle } = report().fragmentation.compactions[0];
  for (const [file, note] of [
    ["range.html", /leaves out all events but cycles 17 to 19; the verdict is about the whole reel/],
    ["kind.html", /leaves out all events but start in cycles/],
    ["few.html", /2 of 6,0\d\d events/],
  ]) {
    await page.open(file);
    assert.match(await page.text("#notes"), note);
    await page.click(`${await rowOf(page, /^The compaction/)} .show`);
    assert.match(await page.text("#notice"), new RegExp(`leaves out cycle ${cycle} end_sweep`), file);
    for (const [key, share] of [["Home", 0], ["End", 100]]) {
      await page.press(key);
      const at = parseFloat(await page.run(() => document.querySelector("#cursor").style.left));
      assert.ok(Math.abs(at - share) < 26, `${key} is at ${at}% in ${file}`);
    }
  }
  await page.open("range.html");
  assert.equal(await countPixels(page, COMPACTION, "#track canvas"), 0);
  await page.click("#track", 0.5);
  assert.equal(await shown(page), "18.end_mark");
}
