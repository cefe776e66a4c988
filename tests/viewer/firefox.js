// Drives a headless Firefox over Marionette, and notes each error of a page that has loaded.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { DEADLINE_MS, inTime } from "./deadline.js";

/** Firefox picks a free port of the loopback, looks up no host, and starts few processes. */
const PREFERENCES = {
  "marionette.port": 0,
  "network.dns.disabled": true,
  "network.trr.mode": 5,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "dom.ipc.processPrelaunch.enabled": false,
  "browser.newtabpage.enabled": false,
  "fission.autostart": false,
};

/** As WebDriver spells them. */
const KEYS = {
  Tab: "\uE004",
  Enter: "\uE006",
  Shift: "\uE008",
  Escape: "\uE00C",
  PageUp: "\uE00E",
  PageDown: "\uE00F",
  End: "\uE010",
  Home: "\uE011",
  ArrowLeft: "\uE012",
  ArrowUp: "\uE013",
  ArrowRight: "\uE014",
  ArrowDown: "\uE015",
};

/** In the page: keeps what goes wrong from now on, since Marionette does not tell. */
function watchForFaults() {
  window.faults = [];
  console.error = (error) => window.faults.push(String(error));
  addEventListener("error", ({ message }) => window.faults.push(message));
  addEventListener("unhandledrejection", ({ reason }) => window.faults.push(String(reason)));
}

export class Firefox {
  errors = [];
  requests = [];
  #calls = [];
  #profile;
  #process;
  #closed;
  #socket;

  constructor(profile) {
    const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});\n`);
    writeFileSync(join(profile, "user.js"), lines.join(""));
    const flags = ["--headless", "--marionette", "--no-remote", "--profile", profile];
    this.#profile = profile;
    this.#process = spawn("firefox-esr", flags, { stdio: "ignore", env: { ...process.env, HOME: profile } });
    this.#closed = once(this.#process, "close");
    this.#process.on("close", () => this.#calls.forEach((call) => call.reject(new Error("Firefox has ended"))));
  }

  async #port() {
    const file = join(this.#profile, "MarionetteActivePort");
    for (const began = performance.now(); performance.now() - began < DEADLINE_MS; await sleep(50)) {
      const port = existsSync(file) && Number(readFileSync(file, "utf8"));
      if (port) return port;
      if (this.#process.exitCode !== null) break;
    }
    throw new Error("Firefox did not start");
  }

  async start() {
    this.#socket = connect(await this.#port(), "127.0.0.1").setNoDelay();
    // A message is its length in bytes, a colon, and JSON.
    let rest = Buffer.alloc(0);
    this.#socket.on("error", (error) => this.#calls.forEach((call) => call.reject(error)));
    this.#socket.on("data", (bytes) => {
      rest = Buffer.concat([rest, bytes]);
      for (let colon = rest.indexOf(":"); colon >= 0; colon = rest.indexOf(":")) {
        const end = colon + 1 + Number(rest.toString("latin1", 0, colon));
        if (rest.length < end) break;
        this.#receive(JSON.parse(rest.toString("utf8", colon + 1, end)));
        rest = rest.subarray(end);
      }
    });
    await inTime(once(this.#socket, "data"), "Firefox's greeting");
    await this.#send("WebDriver:NewSession", { timeouts: { script: DEADLINE_MS } });
  }

  #receive(message) {
    if (!Array.isArray(message)) return;
    const [, id, error, result] = message;
    if (error) this.#calls[id - 1].reject(new Error(error.message));
    else this.#calls[id - 1].resolve(result?.value);
  }

  #send(command, parameters = {}) {
    const reply = new Promise((resolve, reject) => {
      const text = JSON.stringify([0, this.#calls.push({ resolve, reject }), command, parameters]);
      this.#socket.write(`${Buffer.byteLength(text)}:${text}`);
    });
    return inTime(reply, `${command} ${JSON.stringify(parameters).slice(0, 200)}`);
  }

  async stop() {
    this.#socket?.destroy();
    this.#process.kill("SIGTERM");
    await inTime(this.#closed, "Firefox to end").finally(() => this.#process.kill("SIGKILL"));
  }

  /** The window is larger than the page by its toolbars. */
  async resize(width, height) {
    const [across, down] = await this.evaluate("[outerWidth - innerWidth, outerHeight - innerHeight]");
    await this.#send("WebDriver:SetWindowRect", { width: width + across, height: height + down });
  }

  async navigate(url) {
    await this.#send("WebDriver:Navigate", { url });
    await this.evaluate(`(${watchForFaults})()`);
  }

  async evaluate(expression) {
    const script = `return Promise.resolve(${expression}).then((it) => [it, window.faults?.splice(0) ?? []])`;
    const [value, faults] = await this.#send("WebDriver:ExecuteScript", { script, args: [] });
    this.errors.push(...faults);
    return value;
  }

  /** Takes the events as Chromium's protocol names them. */
  mouse(type, place, { deltaX, deltaY }) {
    const [x, y] = [place.x, place.y].map(Math.floor);
    if (type === "mouseWheel") return this.#act("wheel", [{ type: "scroll", x, y, deltaX, deltaY }]);
    const button = { mousePressed: [{ type: "pointerDown", button: 0 }], mouseMoved: [] }[type];
    const move = { type: "pointerMove", x, y };
    return this.#act("pointer", button ? [move, ...button] : [{ type: "pointerUp", button: 0 }]);
  }

  press(key, shift) {
    const values = [...(shift ? ["Shift"] : []), key].map((name) => KEYS[name] ?? name);
    const each = (type) => values.map((value) => ({ type, value }));
    return this.#act("key", [...each("keyDown"), ...each("keyUp").reverse()]);
  }

  #act(type, actions) {
    return this.#send("WebDriver:PerformActions", { actions: [{ type, id: type, actions }] });
  }

  screenshot() {
    return this.#send("WebDriver:TakeScreenshot", { full: false });
  }
}
