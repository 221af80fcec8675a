// scripts/test-compatibility starts a Redis and the proxy for each file, and names them in the environment.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export const { PROXY_URL, DIRECT_URL } = process.env;
assert(PROXY_URL && DIRECT_URL, "Run this through scripts/test-compatibility.");

/** Only a failing test waits this long. */
const PATIENCE_MS = 60_000;

export async function eventually(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert(Date.now() < deadline, `gave up waiting for ${condition}`);
    await sleep(20);
  }
}

/** 1 to `last`. */
export const upTo = (last) => Array.from({ length: last }, (_, index) => index + 1);
