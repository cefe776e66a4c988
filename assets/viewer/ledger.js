// The ledger's lane of the timeline: RSS as a stack of its parts, and the key to them.

import { byId, make, sized, swatch, themed } from "./dom.js";

/** How opaque the other parts are while one is lit, and a read after its event. */
const OPACITY = { unlit: 0.25, stale: 0.7 };

/** @type {(timeline: Chronicle, frame: Frame) => LedgerRead | undefined} */
export const ledgerAt = ({ ledger }, frame) => ledger.reads.find((read) => read.event === frame.read?.event);

/** @param {LedgerRead} read */
const residentOf = (read) => read.bytes.reduce((/** @type {number} */ sum, bytes) => sum + (bytes ?? 0), 0);

/**
 * Writes the key, with each part's bytes at the frame's latest read.
 * @param {Chronicle} timeline
 * @param {Frame} frame
 * @param {number | null} lit
 */
export function labelLedger(timeline, frame, lit) {
  const [{ parts, reads }, read] = [timeline.ledger, ledgerAt(timeline, frame)];
  const entries = parts.map(({ name, colour }, part) => {
    const bytes = read?.bytes[part];
    const count = make("span", "count", typeof bytes === "number" ? sized(bytes) : "–");
    const label = [swatch(`rgb(${colour.join()})`), make("span", "", name)];
    return make("span", part === lit ? "part lit" : "part", ...label, count);
  });
  const when = make("span", "when", frame.read ? `RSS by use, read at ${frame.read.name}` : "RSS by use, not read yet");
  byId("ledger").replaceChildren(...(reads.length > 0 ? [when, ...entries] : []));
}

/**
 * Each read stands, fainter, until the next. Where several share a column, the highest is drawn. A line has the RSS
 * of each event.
 * @param {CanvasRenderingContext2D} pen
 * @param {Chronicle} timeline
 * @param {{ floor: number, height: number, columns: number }} lane in the canvas's pixels
 * @param {number[]} rss for each column
 * @param {number | null} lit
 */
export function drawLedger(pen, { ledger, first, events }, { floor, height, columns }, rss, lit) {
  const most = Math.max(1, ...ledger.reads.map(residentOf), ...rss);
  const columnOf = (/** @type {number} */ event) => Math.max(0, Math.floor(((event - first) / events) * columns));
  /** @type {(LedgerRead | undefined)[]} */
  const shown = Array(columns);
  ledger.reads.forEach((read, number) => {
    const [from, to] = [read.event, ledger.reads[number + 1]?.event ?? first + events].map(columnOf);
    for (let column = from; column < Math.max(to, from + 1); column++) {
      const other = shown[column];
      if (!other || residentOf(other) < residentOf(read)) shown[column] = read;
    }
  });
  const tops = new Float64Array(columns);
  ledger.parts.forEach(({ colour }, part) => {
    pen.fillStyle = `rgb(${colour.join()})`;
    for (let column = 0; column < columns; column++) {
      const isFresh = column <= columnOf((shown[column]?.event ?? 0) + 1);
      pen.globalAlpha = (lit === null || lit === part ? 1 : OPACITY.unlit) * (isFresh ? 1 : OPACITY.stale);
      const below = Math.round(tops[column]);
      tops[column] += ((shown[column]?.bytes[part] ?? 0) / most) * height;
      pen.fillRect(column, floor - Math.round(tops[column]), 1, Math.round(tops[column]) - below);
    }
  });
  Object.assign(pen, { globalAlpha: 1, fillStyle: themed("text") });
  const levels = rss.map((bytes) => Math.round((bytes / most) * height));
  levels.forEach((level, column) => {
    const before = levels[column - 1] || level;
    if (level > 0) pen.fillRect(column, floor - Math.max(level, before) - 1, 1, Math.abs(level - before) + 1);
  });
}
