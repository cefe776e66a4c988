// Drives a headless Chromium over its DevTools pipe, and notes each error and request of the page.

import { spawn } from "node:child_process";
import { once } from "node:events";

import { inTime } from "./deadline.js";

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
const KEY_CODES = { Tab: 9, Enter: 13, Escape: 27, " ": 32, ArrowLeft: 37, ArrowUp: 38, ArrowRight: 39, ArrowDown: 40 };

export class Chromium {
  errors = [];
  requests = [];
  #calls = [];
  #session;
  #process;
  #closed;

  constructor(profile) {
    const stdio = ["ignore", "ignore", "ignore", "pipe", "pipe"];
    this.#process = spawn("chromium", [...FLAGS, `--user-data-dir=${profile}`, "about:blank"], { stdio });
    this.#closed = once(this.#process, "close");
    let rest = "";
    this.#process.stdio[4].setEncoding("utf8").on("data", (text) => {
      const messages = (rest + text).split("\0");
      rest = messages.pop();
      messages.forEach((message) => this.#receive(JSON.parse(message)));
    });
    this.#process.on("close", () => this.#calls.forEach((call) => call.reject(new Error("Chromium has ended"))));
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
      this.#process.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId: this.#session })}\0`);
    });
    return inTime(reply, `${method} ${JSON.stringify(params).slice(0, 200)}`);
  }

  async start() {
    const { targetId } = await this.send("Target.createTarget", { url: "about:blank" });
    this.#session = (await this.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
    for (const domain of ["Page", "Runtime", "Log", "Network"]) await this.send(`${domain}.enable`);
  }

  /** Chromium ends when its pipe does. */
  async stop() {
    this.#process.stdio[3].end();
    await inTime(this.#closed, "Chromium to end").finally(() => this.#process.kill("SIGKILL"));
  }

  resize(width, height, deviceScaleFactor) {
    const mobile = width < 600 || height < 500;
    return this.send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor, mobile });
  }

  navigate(url) {
    return this.send("Page.navigate", { url });
  }

  async evaluate(expression) {
    const reply = await this.send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true });
    if (reply.exceptionDetails) throw new Error(reply.exceptionDetails.exception.description);
    return reply.result.value;
  }

  mouse(type, place, more) {
    return this.send("Input.dispatchMouseEvent", { type, ...place, ...more });
  }

  /** Only Chromium is given fingers. */
  touch(type, places) {
    return this.send("Input.dispatchTouchEvent", { type, touchPoints: places.map((place, id) => ({ ...place, id })) });
  }

  async press(key, shift) {
    const text = key === "Enter" ? "\r" : key.length === 1 ? key : undefined;
    const event = { key, modifiers: shift ? 8 : 0, windowsVirtualKeyCode: KEY_CODES[key] };
    await this.send("Input.dispatchKeyEvent", { type: "keyDown", text, ...event });
    await this.send("Input.dispatchKeyEvent", { type: "keyUp", ...event });
  }

  async screenshot() {
    return (await this.send("Page.captureScreenshot")).data;
  }
}
