// The servers behind the proxy.

import { get } from "../api.js";
import { el } from "../dom.js";
import { bytes, period, plural } from "../format.js";
import { badge, card, meter, pair, table } from "../parts.js";

/** @import { Overview, RedisNode } from "../api.js" */

const RANGES = 4;

/** @param {RedisNode} node */
function slotsOf({ slots, role }) {
  if (slots.length === 0) return role === "primary" && "all keys";
  const ranges = slots.slice(0, RANGES).map(([first, last]) => (first === last ? first : `${first}–${last}`));
  const total = slots.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  return pair(plural(total, "slot"), ranges.join(", ") + (slots.length > RANGES ? ", …" : ""));
}

/** @param {RedisNode} node */
function memoryOf({ role, memory_used: used, memory_limit: limit }) {
  if (used === null) return role === "primary" && "not measured";
  return limit === null ? `${bytes(used)}, no limit` : pair(`${bytes(used)} of ${bytes(limit)}`, meter(used, limit));
}

/** @param {Overview} overview */
export async function nodes({ upstream }) {
  return [
    card(
      "Nodes",
      `Behind ${upstream}.`,
      table((await get("nodes")).nodes, "No node is known.", [
        ["Address", (it) => el("code", it.address)],
        ["Health", (it) => (it.up ? badge("good", "up") : badge("bad", "down"))],
        ["Role", (it) => pair(it.role, it.replica_of && `of ${it.replica_of}`)],
        ["Serves", slotsOf],
        ["Memory", memoryOf],
        ["Full in", (it) => (it.full_in_seconds === null ? "–" : period(it.full_in_seconds)), "figure"],
      ]),
    ),
  ];
}
