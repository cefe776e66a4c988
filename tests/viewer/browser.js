// Drives a headless Chromium over its DevTools pipe, and notes each error and request of the page.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const FLAGS = [
  "--headless",
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--force-color-profile=srgb",
  "--remote-debugging-pipe",
  ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
];

const FAULTS = [
  "Runtime.exceptionThrown",
  "Runtime.consoleAPICalled",
  "Log.entryAdded",
  "Page.javascriptDialogOpening",
];
const KEY_CODES = { Enter: 13, Escape: 27, " ": 32, ArrowUp: 38, ArrowDown: 40 };
const DEADLINE_MS = 120_000;

/** Settles as `promise` does, or fails at the deadline. */
function inTime(promise, what) {
  const late = sleep(DEADLINE_MS, null, { ref: false }).then(() => {
    throw new Error(`waited ${DEADLINE_MS} ms for ${what}`);
  });
  return Promise.race([promise, late]);
}

/** Gives a page to `use`, and closes the browser after it. */
export async function withPage(use) {
  const profile = mkdtempSync(join(tmpdir(), "heapreel-chromium-"));
  const stdio = ["ignore", "ignore", "ignore", "pipe", "pipe"];
  const chromium = spawn("chromium", [...FLAGS, `--user-data-dir=${profile}`, "about:blank"], { stdio });
  const [closed, page] = [once(chromium, "close"), new Page(chromium)];
  try {
    await page.attach();
    return await use(page);
  } finally {
    // Chromium ends when its pipe does.
    chromium.stdio[3].end();
    await inTime(closed, "Chromium to end").finally(() => chromium.kill("SIGKILL"));
    rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  }
}

class Page {
  errors = [];
  requests = [];
  #calls = [];
  #session;
  #pipe;

  constructor(chromium) {
    this.#pipe = chromium.stdio[3];
    let rest = "";
    chromium.stdio[4].setEncoding("utf8").on("data", (text) => {
      const messages = (rest + text).split("\0");
      rest = messages.pop();
      messages.forEach((message) => this.#receive(JSON.parse(message)));
    });
    chromium.on("close", () => this.#calls.forEach((call) => call.reject(new Error("Chromium has ended"))));
  }

  #receive({ id, result, error, method, params }) {
    if (error) this.#calls[id - 1].reject(new Error(error.message));
    else if (id) this.#calls[id - 1].resolve(result);
    else if (method === "Network.requestWillBeSent") this.requests.push(params.request.url);
    else if (FAULTS.includes(method)) this.errors.push(JSON.stringify(params));
  }

  send(method, params = {}) {
    const reply = new Promise((resolve, reject) => {
      const id = this.#calls.push({ resolve, reject });
      this.#pipe.write(`${JSON.stringify({ id, method, params, sessionId: this.#session })}\0`);
    });
    return inTime(reply, `${method} ${JSON.stringify(params).slice(0, 200)}`);
  }

  async attach() {
    const { targetId } = await this.send("Target.createTarget", { url: "about:blank" });
    this.#session = (await this.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
    for (const domain of ["Page", "Runtime", "Log", "Network"]) await this.send(`${domain}.enable`);
    await this.resize(1366, 768);
  }

  resize(width, height, deviceScaleFactor = 1) {
    return this.send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor, mobile: width < 600 });
  }

  /** Loads a file afresh, and waits for its first frame. */
  async open(file, hash = "") {
    await this.send("Page.navigate", { url: "about:blank" });
    await this.send("Page.navigate", { url: `${pathToFileURL(file)}${hash}` });
    await this.until(() => document.body?.dataset.shown);
    await this.settle();
  }

  /** Runs a function in the page. */
  async run(script, ...args) {
    const expression = `(${script})(...${JSON.stringify(args)})`;
    const reply = await this.send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true });
    if (reply.exceptionDetails) throw new Error(reply.exceptionDetails.exception.description);
    return reply.result.value;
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
    await this.send("Input.dispatchMouseEvent", { type, ...place, ...more });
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
    const text = key === "Enter" ? "\r" : key.length === 1 ? key : undefined;
    const event = { key, modifiers: shift ? 8 : 0, windowsVirtualKeyCode: KEY_CODES[key] };
    await this.send("Input.dispatchKeyEvent", { type: "keyDown", text, ...event });
    await this.send("Input.dispatchKeyEvent", { type: "keyUp", ...event });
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
    writeFileSync(file, (await this.send("Page.captureScreenshot")).data, "base64");
  }
}
