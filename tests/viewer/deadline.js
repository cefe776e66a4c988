// No step of a test waits for ever.

import { setTimeout as sleep } from "node:timers/promises";

export const DEADLINE_MS = 120_000;

/** Settles as `promise` does, or fails at the deadline. */
export function inTime(promise, what) {
  const late = sleep(DEADLINE_MS, null, { ref: false }).then(() => {
    throw new Error(`waited ${DEADLINE_MS} ms for ${what}`);
  });
  return Promise.race([promise, late]);
}
