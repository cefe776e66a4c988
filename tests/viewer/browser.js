// A page in a headless browser: Chromium, or with VIEWER_BROWSER=firefox-esr that.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

import { Chromium } from "./chromium.js";
import { DEADLINE_MS } from "./deadline.js";
import { Firefox } from "./firefox.js";

const BROWSERS = { chromium: Chromium, "firefox-esr": Firefox };

/** Gives a page to `use`, and closes the browser after it. */
export async function withPage(use) {
  const profile = mkdtempSync(join(tmpdir(), "heapreel-browser-"));
  const browser = new BROWSERS[process.env.VIEWER_BROWSER ?? "chromium"](profile);
  try {
    await browser.start();
    const page = new Page(browser);
    await page.resize(1366, 768);
    return await use(page);
  } finally {
    await browser.stop();
    rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  }
}

class Page {
  #browser;

  constructor(browser) {
    this.#browser = browser;
    this.errors = browser.errors;
    this.requests = browser.requests;
  }

  resize(width, height, density = 1) {
    return this.#browser.resize(width, height, density);
  }

  /** Loads a file afresh, and waits for its first frame. */
  async open(file, hash = "") {
    await this.#browser.navigate("about:blank");
    await this.#browser.navigate(`${pathToFileURL(file)}${hash}`);
    await this.until(() => document.body?.dataset.shown);
    await this.settle();
  }

  /** Runs a function in the page. */
  run(script, ...args) {
    return this.#browser.evaluate(`(${script})(...${JSON.stringify(args)})`);
  }

  async until(script, ...args) {
    const began = performance.now();
    while (performance.now() - began < DEADLINE_MS && this.errors.length === 0) {
      if (await this.run(script, ...args)) return;
      await sleep(30);
    }
    throw new Error(`it never came true that ${script} for ${JSON.stringify(args)} ${this.errors}`);
  }

  /** Waits until the page shows its view. */
  async settle() {
    await this.run(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    await this.until(() => document.body.ariaBusy === "false");
  }

  texts(selector) {
    return this.run((css) => [...document.querySelectorAll(css)].map((it) => it.textContent), selector);
  }

  async text(selector) {
    return (await this.texts(selector)).join();
  }

  /** A place in an element, by shares of its width and height. */
  place(selector, across = 0.5, down = 0.5) {
    const locate = (css, x, y) => {
      document.querySelector(css).scrollIntoView({ block: "nearest" });
      const box = document.querySelector(css).getBoundingClientRect();
      return { x: Math.round(box.left + box.width * x), y: Math.round(box.top + box.height * y) };
    };
    return this.run(locate, selector, across, down);
  }

  async mouse(type, place, more = {}) {
    await this.#browser.mouse(type, place, more);
    await this.settle();
  }

  async touch(type, ...places) {
    await this.#browser.touch(type, places);
    await this.settle();
  }

  async drag(from, to) {
    await this.mouse("mousePressed", from, { button: "left", clickCount: 1 });
    if (to !== from) await this.mouse("mouseMoved", to, { button: "left" });
    await this.mouse("mouseReleased", to, { button: "left", clickCount: 1 });
  }

  async click(selector, across, down) {
    const place = await this.place(selector, across, down);
    await this.drag(place, place);
  }

  async press(key, { shift = false } = {}) {
    await this.#browser.press(key, shift);
    await this.settle();
  }

  async choose(selector, value) {
    const pick = (css, wanted) => {
      const list = Object.assign(document.querySelector(css), { value: wanted });
      list.dispatchEvent(new Event("change", { bubbles: true }));
    };
    await this.run(pick, selector, value);
    await this.settle();
  }

  async screenshot(file) {
    writeFileSync(file, await this.#browser.screenshot(), "base64");
  }
}
