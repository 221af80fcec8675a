// What several views are made of.

import { el, having } from "./dom.js";
import { ago, count, host } from "./format.js";

/**
 * @import { Child } from "./dom.js"
 * @import { Who } from "./api.js"
 * @typedef {"good" | "warn" | "bad" | "plain"} Tone
 */

const MOST_ROWS = 200;

/**
 * @param {string} title
 * @param {string} note
 * @param {...Child} content
 */
export const card = (title, note, ...content) =>
  el("section.card", el("div.heading", el("h2", title), note && el("p", note)), ...content);

/** @param {string} text */
export const empty = (text) => el("p.empty", text);

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => el(`span.badge.${tone}`, text);

/**
 * A line with a quieter one below it.
 * @param {Child} main
 * @param {Child} detail
 */
export const pair = (main, detail) => el("div.pair", el("div", main), detail && el("small", detail));

/** @param {string} time */
export const when = (time) => having(el("time", ago(time)), { datetime: time, title: new Date(time).toLocaleString() });

/**
 * @param {number} used
 * @param {number} limit
 */
export const meter = (used, limit) =>
  having(el("meter"), { value: used / limit, low: 0.8, high: 0.9, optimum: 0, "aria-label": "Share of maxmemory" });

/** @param {Who} client */
export const nameOf = (client) => client.name || (client.user === "default" ? "" : client.user) || host(client.address);

/**
 * A client by the best name that it has, with what else is known of it.
 * @param {Who} client
 */
export function who(client, address = host(client.address)) {
  const rest = [client.user !== "default" && client.user, address, client.library];
  return pair(nameOf(client), rest.filter((part) => part && part !== nameOf(client)).join(" · "));
}

/**
 * On a phone, each row becomes a list of labelled values.
 * @template Row
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @param {[title: string, cell: (row: Row) => Child, kind?: "figure"][]} columns
 */
export function table(rows, whenEmpty, columns) {
  if (rows.length === 0) return empty(whenEmpty);
  const head = columns.map(([title, , kind = "text"]) => el(`th.${kind}`, title));
  const cells = (/** @type {Row} */ row) =>
    columns.map(([title, cell, kind = "text"]) => having(el(`td.${kind}`, cell(row)), { "data-title": title }));
  const body = rows.slice(0, MOST_ROWS).map((row) => el("tr", ...cells(row)));
  return el(
    "div",
    el("table", el("thead", el("tr", ...head)), el("tbody", ...body)),
    rows.length > MOST_ROWS && empty(`and ${count(rows.length - MOST_ROWS)} more`),
  );
}
