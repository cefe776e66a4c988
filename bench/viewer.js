// node viewer.js FILE.html: prints how long the viewer takes in headless Chromium, as JSON in milliseconds.

import { withPage } from "../tests/viewer/browser.js";

/** In the page: presses each key without a rest, and times it until the browser has painted the result. */
async function timeKeys(keys) {
  const times = [];
  for (const key of keys) {
    const began = performance.now();
    const shown = new Promise((done) => {
      const watcher = new MutationObserver(() => document.body.ariaBusy === "false" && done(watcher.disconnect()));
      watcher.observe(document.body, { attributeFilter: ["aria-busy"] });
    });
    document.dispatchEvent(new KeyboardEvent("keydown", { key }));
    await shown;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - began);
  }
  return times;
}

await withPage(async (page) => {
  await page.open(process.argv[2]);
  const first = await page.run(() => performance.now());
  const frames = Number((await page.text("#position")).split("/")[1].replace(/\D/g, ""));
  const pickers = (await page.texts(".pane:first-child option")).length;
  const jumps = await page.run(timeKeys, ["Home", "End", "PageUp", "PageUp", "Home"]);
  const walk = ["ArrowRight", "ArrowLeft"].flatMap((key) => Array(frames - 1).fill(key));
  const steps = await page.run(timeKeys, walk);
  console.log(JSON.stringify({ first, frames, pickers, jumps, steps }));
});
