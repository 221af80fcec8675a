// Big keys, hot keys and busy patterns.

import { get } from "../api.js";
import { el } from "../dom.js";
import { bytes, count, percent } from "../format.js";
import { card, nameOf, pair, table } from "../parts.js";

/** @import { Load, Sharer } from "../api.js" */

const ROWS = 10;
/** Where all keys are small, even the biggest are not worth a row. */
const BIG = { bytes: 1024, elements: 100 };
const SAMPLED = "Estimated from a sample of the last minutes.";

/**
 * @param {string} name
 * @param {{ db: number, clients: Sharer[] }} row
 */
function named(name, { db, clients }) {
  const sharers = clients.slice(0, 2).map((client) => `${nameOf(client)} ${percent(client.share)}`);
  return pair(el("code", name || '""'), [`db ${db}`, ...sharers].join(" · "));
}

/**
 * @param {string} title
 * @param {string} column
 * @param {(Load & { key: string })[]} rows
 */
const loads = (title, column, rows) =>
  card(
    title,
    SAMPLED,
    table(rows.slice(0, ROWS), "No traffic yet.", [
      [column, (it) => named(it.key, it)],
      ["Calls", (it) => count(it.calls), "figure"],
      ["Bytes", (it) => bytes(it.bytes), "figure"],
    ]),
  );

export async function keys() {
  const [big, hot, { patterns }] = await Promise.all([get("big-keys"), get("hot-keys"), get("patterns")]);
  const biggest = big.keys.filter((it) => (it.bytes ?? 0) >= BIG.bytes || (it.elements ?? 0) >= BIG.elements);
  return [
    el(
      "div.halves",
      card(
        "Big keys",
        "Of those that traffic has shown.",
        table(biggest.slice(0, ROWS), "No big key has passed through.", [
          ["Key", (it) => named(it.key, it)],
          ["Elements", (it) => it.elements !== null && count(it.elements), "figure"],
          ["Size", (it) => it.bytes !== null && bytes(it.bytes), "figure"],
        ]),
      ),
      loads("Busy patterns", "Pattern", patterns.map((it) => ({ ...it, key: it.pattern }))),
      loads("Hot keys, by calls", "Key", hot.by_calls),
      loads("Hot keys, by bytes", "Key", hot.by_bytes),
    ),
  ];
}
