// Works every control, by mouse, keyboard and touch.

import assert from "node:assert/strict";

import { FILE, countPixels, number, pickers, pictures, shown, tooltip } from "./reading.js";

const OLD = [0x2c, 0xa0, 0x2c];

const position = async (page) => (await page.text("#position")).split("/").map(number);
const value = (page, selector) => page.run((css) => document.querySelector(css).value, selector);

async function time(page) {
  const [, last] = await position(page);
  const moves = [
    ["#first", 1],
    ["#back", 1],
    ["#forward", 2],
    ["ArrowRight", 3],
    ["PageDown", 13],
    ["ArrowLeft", 12],
    ["#back", 11],
    ["PageUp", 1],
    ["End", last],
    ["ArrowRight", last],
    ["Home", 1],
    ["#last", last],
  ];
  for (const [move, frame] of moves) {
    await (move.startsWith("#") ? page.click(move) : page.press(move));
    assert.equal((await position(page))[0], frame, move);
  }
  await page.press("ArrowLeft", { shift: true });
  assert.equal((await position(page))[0], last - 10);

  await page.click("#track", 20.5 / last);
  assert.equal((await position(page))[0], 21);
  await page.drag(await page.place("#track", 0.1), await page.place("#track", 40.5 / last));
  assert.equal((await position(page))[0], 41);
  const gauges = ["RSS", "heap size", "all slots", "live slots", "longest pause"];
  assert.deepEqual(await page.texts(".gauge .name"), gauges);
  assert.ok(number((await page.texts(".gauge .count"))[3]) > 200_000);

  await page.choose("#only", "end_mark");
  await page.press("ArrowRight");
  const cycle = parseInt(await shown(page));
  await page.press("ArrowRight");
  assert.equal(await shown(page), `${cycle + 1}.end_mark`);
  await page.choose("#only", "");

  await page.press("]");
  assert.equal(await value(page, "#speed"), "8");
  await page.press("[");
  assert.equal(await value(page, "#speed"), "4");
  const label = () => page.run(() => document.querySelector("#play").ariaLabel);
  await page.choose("#speed", "1");
  await page.press("Home");
  await page.click("#play");
  assert.equal(await label(), "Pause");
  await page.until(() => parseInt(document.querySelector("#position").textContent) > 2);
  await page.press(" ");
  assert.equal(await label(), "Play");
  await page.choose("#speed", "30");
  await page.press(" ");
  await page.until(() => document.querySelector("#play").ariaLabel === "Play");
  assert.deepEqual(await position(page), [last, last]);
}

async function camera(page) {
  const fitted = await pictures(page);
  await page.choose(".pane:last-child select", "age");
  const views = new Set();
  const expectNewView = async (what) => {
    const [left, right] = await pictures(page);
    assert.ok(left === right && !views.has(left), what);
    views.add(left);
  };
  await expectNewView("fitted");
  const whole = await pictures(page);
  await page.click("#zoom-in").then(() => expectNewView("#zoom-in"));
  for (const key of ["+", "+", "w", "a", "-", "s", "d"]) await page.press(key).then(() => expectNewView(key));
  await page.click("#zoom-out").then(() => expectNewView("#zoom-out"));
  await page.click("#fit");
  assert.deepEqual(await pictures(page), whole);

  // The slot under the pointer stays there through zooming and dragging.
  const place = await page.place(".overlay", 0.47, 0.3);
  await page.mouse("mouseWheel", place, { deltaX: 0, deltaY: -1200 }).then(() => expectNewView("wheel"));
  const slots = [];
  for (const nudge of [0, 30]) {
    await page.mouse("mouseMoved", { x: place.x + nudge, y: place.y + nudge });
    slots.push([{ x: place.x + nudge, y: place.y + nudge }, await tooltip(page)]);
  }
  const [from, told] = slots.find(([, it]) => it);
  const to = { x: from.x + 70, y: from.y + 40 };
  await page.drag(from, to).then(() => expectNewView("drag"));
  for (const back of [from, to]) await page.mouse("mouseMoved", back);
  assert.equal((await tooltip(page)).Address, told.Address);

  const colours = await page.run(() => {
    const canvas = document.querySelector(".heap");
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    return new Set(new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size;
  });
  assert.ok(colours <= 1 + (await page.texts(".pane:first-child .entry")).length, "zooming blurs");
  await page.press("0");
  await page.choose(".pane:last-child select", "class");
  assert.deepEqual(await pictures(page), fitted);
}

async function lights(page) {
  const plain = await pictures(page);
  const isLit = () => page.run(() => !document.querySelector("#light").hidden);
  await page.click(".entry[title=shady]");
  assert.equal(number(await page.text("#light-amount")), number(await page.text(".entry[title=shady] .count")));
  assert.equal(await countPixels(page, OLD), 0);
  await page.click(".entry[title=shady]");
  assert.deepEqual(await pictures(page), plain);

  await page.press("/");
  for (const key of [..."icket", "Enter"]) await page.press(key);
  assert.deepEqual([await page.text("#light-label"), await page.text("#light-amount")], ["Ticket", "300 slots"]);
  await page.press("Escape");
  assert.equal(await isLit(), false);
  await page.click(".entry[title=old]");
  await page.click("#light");
  await page.click("#search");
  for (const key of [..."zzz", "Enter"]) await page.press(key);
  assert.match(await page.run(() => document.querySelector("#search").validationMessage), /No frame has/);
  assert.equal(await isLit(), false);
  await page.press("Escape");
}

async function panes(page) {
  await page.click("#add");
  await page.press("p");
  assert.equal(await pickers(page), "age,class,type,change");
  await page.click(".pane:nth-child(2) .close");
  assert.equal(await pickers(page), "age,type,change");

  const isHelping = () => page.run(() => document.querySelector("#help").open);
  await page.click("#keys");
  assert.equal(await isHelping(), true);
  await page.click("#help button");
  assert.equal(await isHelping(), false);
  await page.press("?");
  assert.equal(await isHelping(), true);
  await page.press("Escape");
}

async function address(page) {
  for (const key of ["PageUp", "+", "+", "d"]) await page.press(key);
  await page.click(".entry[title=ARRAY]");
  await page.until(() => location.hash.includes("light=entry:type:ARRAY"));
  const view = async () => [await pictures(page), await shown(page), await pickers(page), await value(page, "#speed")];
  const [hash, expected] = [await page.run(() => location.hash), await view()];
  await page.open(FILE, hash);
  assert.deepEqual(await view(), expected);

  await page.run(() => (location.hash = "at=junk&pickers=junk,birth&zoom=-1&x=NaN&light=finding:99&speed=0&only=x"));
  await page.until(() => document.querySelectorAll(".pane").length === 1);
  assert.deepEqual([await pickers(page), await page.text("#fit")], ["birth", "Fit"]);
  assert.match(await page.text("#notice"), /pickers=junk and light=finding:99, which this file lacks/);
}

export async function controls(page) {
  await page.open(FILE);
  for (const part of [time, camera, lights, panes, address]) await part(page);
}

/** No control keeps the keys once it has been used. */
export async function focus(page) {
  await page.open(FILE, "#speed=1");
  const expectKeys = async (what) => {
    const [[before], lists] = [await position(page), await pickers(page)];
    await page.press("ArrowRight");
    assert.deepEqual([(await position(page))[0], await pickers(page)], [before + 1, lists], what);
    for (const label of ["Pause", "Play"]) {
      await page.press(" ");
      assert.equal(await page.run(() => document.querySelector("#play").ariaLabel), label, what);
    }
    assert.deepEqual([await value(page, "#speed"), await value(page, "#only")], ["1", ""], what);
    assert.equal(await page.run(() => document.querySelector("#help").open), false, what);
    await page.press("Home");
  };
  await page.press("Home");
  for (const close of [() => page.click("#help button"), () => page.press("Escape")]) {
    await page.click("#keys").then(close);
    await expectKeys("help");
  }
  for (const list of [".pane select", "#speed", "#only"]) {
    await page.click(list);
    await page.press("Escape");
    await expectKeys(list);
  }
  await page.click("#fold");
  await expectKeys("a button");

  // What the Tab key has reached is worked by the keyboard.
  await page.run(() => document.querySelector("#tab-flame").focus());
  for (const key of ["Tab", " "]) await page.press(key);
  assert.equal(await page.run(() => document.querySelector("#help").open), true);
  await page.press("Escape");
  await expectKeys("help by the keyboard");
}

/** Back undoes a Show, and a drag over a sentence only selects it. */
export async function history(page) {
  await page.open(FILE);
  for (const key of ["PageUp", "+"]) await page.press(key);
  const view = async () => [await shown(page), await page.text("#fit"), await page.text("#light-label")];
  const travel = async (steps, label) => {
    await page.run((by) => window.history.go(by), steps);
    await page.until((it) => document.querySelector("#light-label").textContent === it, label);
    await page.settle();
  };
  const before = await view();
  await page.click("#verdict .show");
  await page.press("ArrowLeft");
  const after = await view();
  assert.match(after[2], /Ticket/);
  await page.until((at) => location.hash.includes(`at=${at}&`), after[0]);
  await travel(-1, "");
  assert.deepEqual(await view(), before);
  await travel(1, after[2]);
  assert.deepEqual(await view(), after);
  await travel(-1, "");

  const sentence = "#verdict .clickable .text";
  await page.drag(await page.place(sentence, 0.1, 0.45), await page.place(sentence, 0.7, 0.7));
  assert.ok((await page.run(() => String(getSelection()))).length > 10);
  assert.deepEqual(await view(), before);
}
