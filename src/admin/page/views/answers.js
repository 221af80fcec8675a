// The three questions: is Redis well, what is being refused, and who is doing it?

import { get } from "../api.js";
import { el, having } from "../dom.js";
import { ago, bytes, count, host, latency, perSecond, percent, period, plural, secondsSince } from "../format.js";
import { badge, empty, meter, nameOf, pair, who } from "../parts.js";
import { troubleName } from "./clients.js";

/**
 * @import { Overview, RedisNode, Refusal, Routes, Who } from "../api.js"
 * @import { Child } from "../dom.js"
 * @import { Tone } from "../parts.js"
 * @typedef {[tone: Tone, headline: string, detail: string]} Verdict
 */

const ROWS = 4;
const NEARLY_FULL = 0.9;
const SOON_FULL_SECONDS = 10 * 60;
const SLOW_SECONDS = 0.1;

/** @param {Overview} overview */
export async function answers(overview) {
  const [{ nodes }, { refusals }, findings, { patterns }, { clients }] = await Promise.all([
    get("nodes"),
    get("refusals"),
    get("findings"),
    get("patterns"),
    get("clients", `?limit=${ROWS}`),
  ]);
  const isRecent = (/** @type {{ last: string }} */ { last }) => secondsSince(last) < overview.recent.seconds;
  const recent = refusals.filter(isRecent);
  // A stall is found once, and may last for much longer than its finding is recent.
  const troubles = [
    ...clients.filter(({ stall }) => stall).map((client) => ({ client, kind: "stalled" })),
    ...findings.filter(isRecent),
  ];
  const [fullest] = nodes.toSorted((a, b) => fullness(b) - fullness(a));
  const state = diagnosis(overview, nodes, fullest);
  return el(
    "div.answers",
    answer("Is Redis well?", "#nodes", state, ...figures(overview, fullest, nodes.length)),
    refused(overview, recent),
    culprits(troubles, recent, patterns, state[0] === "good"),
  );
}

/**
 * @param {string} question
 * @param {string} link
 * @param {Verdict} verdict
 * @param {...Child} rows
 */
const answer = (question, link, [tone, headline, detail], ...rows) =>
  el(
    "section.card.answer",
    el("h2", having(el("a", question), { href: link })),
    el(`p.verdict.${tone}`, el("span", headline)),
    el("p.detail", detail),
    ...rows,
  );

/**
 * @param {Child} label
 * @param {Child} value
 */
const row = (label, value) => el("div.row", el("div", label), el("div", value));

/** @param {RedisNode} node */
const fullness = ({ memory_used, memory_limit }) => (memory_used ?? 0) / (memory_limit ?? Infinity);

/**
 * @param {Overview} overview
 * @param {RedisNode} fullest
 * @param {number} nodeCount
 */
function figures({ commands_per_second: rate, p99_seconds: p99, clients }, fullest, nodeCount) {
  const { memory_used: used, memory_limit: limit } = fullest;
  const memory = used === null ? "not measured" : `${bytes(used)}${limit ? ` of ${bytes(limit)}` : ", no limit"}`;
  return [
    row("Commands", rate === null ? "–" : perSecond(rate)),
    row("Latency, p99", p99 === null ? "–" : latency(p99)),
    row("Clients", count(clients)),
    row(nodeCount > 1 ? "Fullest node" : "Memory", memory),
    used !== null && limit !== null && meter(used, limit),
  ];
}

/**
 * The worst that is true.
 * @param {Overview} overview
 * @param {RedisNode[]} nodes
 * @param {RedisNode} fullest
 * @returns {Verdict}
 */
function diagnosis({ up, waiting_clients: waiting, p99_seconds: p99 }, nodes, fullest) {
  const down = nodes.filter((node) => !node.up);
  const silent = `No answer from ${down.map((node) => node.address).join(", ")}.`;
  const fullIn = Math.min(...nodes.map((node) => node.full_in_seconds ?? Infinity));
  if (!up && nodes.length === 1) return ["bad", "Down", silent];
  if (down.some((node) => node.role === "primary")) return ["bad", "A primary is down", silent];
  if (fullness(fullest) >= NEARLY_FULL) return ["warn", "Nearly full", `${percent(fullness(fullest))} of maxmemory is in use.`];
  if (fullIn < SOON_FULL_SECONDS) return ["warn", "Filling up", `At this rate, memory is full in ${period(fullIn)}.`];
  if (waiting > 0) return ["warn", "Clients are waiting", `${plural(waiting, "client")} cannot get a link to Redis.`];
  if (p99 !== null && p99 >= SLOW_SECONDS) return ["warn", "Slow", `One command in 100 takes ${latency(p99)} or more.`];
  if (down.length > 0) return ["warn", "A replica is down", silent];
  return ["good", "Healthy", nodes.length > 1 ? `All ${nodes.length} nodes answer.` : "Redis answers."];
}

/**
 * Sums up the items that have the same key. The largest sum comes first, with the first of its items.
 * @template {{ count: number }} Item
 * @param {Item[]} items
 * @param {(item: Item) => string[]} key
 */
function tally(items, key) {
  /** @type {Map<string, Item>} */
  const sums = new Map();
  for (const item of items) {
    const id = JSON.stringify(key(item));
    const sum = sums.get(id);
    sums.set(id, sum ? { ...sum, count: sum.count + item.count } : item);
  }
  return [...sums.values()].sort((a, b) => b.count - a.count);
}

/**
 * @param {Overview} overview
 * @param {Refusal[]} refusals
 */
function refused({ recent }, refusals) {
  const within = `the last ${period(recent.seconds)}`;
  const observed = recent.would_refuse > 0 ? `, and ${count(recent.would_refuse)} more would be` : "";
  /** @type {Verdict} */
  let verdict = ["good", "Nothing", `No refusal in ${within}.`];
  if (recent.refused > 0) verdict = ["bad", `${count(recent.refused)} refused`, `In ${within}${observed}.`];
  else if (recent.would_refuse > 0) verdict = ["warn", `${count(recent.would_refuse)} would be`, `In ${within}, by rules that only observe.`];
  const rows = tally(refusals, ({ rule, command, mode }) => [rule, command, mode]).slice(0, ROWS).map((it) =>
    row(
      pair(el("code", it.command), it.mode === "observe" ? `${it.rule}, observing` : it.rule),
      pair(`${count(it.count)} in all`, ago(it.last)),
    ),
  );
  const none = rows.length === 0 && empty("What a rule refuses appears here.");
  return answer("What is being refused?", "#refusals", verdict, ...rows, none);
}

/** @param {Who} client */
const identity = ({ address, user, name }) => [host(address), user, name];

/**
 * Clients in trouble, then those most refused, then the busiest.
 * @param {{ client: Who, kind: string }[]} troubles
 * @param {Refusal[]} refusals
 * @param {Routes["patterns"]["patterns"]} patterns
 * @param {boolean} isRedisWell
 */
function culprits(troubles, refusals, patterns, isRedisWell) {
  const calls = patterns.reduce((sum, pattern) => sum + pattern.calls, 0);
  const shares = patterns.flatMap((it) => it.clients.map((client) => ({ ...client, count: it.calls * client.share })));
  const suspects = [
    ...troubles.map(({ client, kind }) => ({ client, why: troubleName(kind) })),
    ...tally(refusals, (it) => [...identity(it), it.mode]).map((client) => ({
      client,
      why: `${count(client.count)} ${client.mode === "observe" ? "would be refused" : "refused"}`,
    })),
  ];
  const busiest = tally(shares, identity).filter((client) => client.count > 0);
  const rows = [
    ...suspects.map(({ client, why }) => ({ client, why: badge("warn", why) })),
    ...busiest.map((client) => ({ client, why: `${percent(client.count / calls)} of calls` })),
  ];
  const id = (/** @type {{ client: Who }} */ { client }) => JSON.stringify(identity(client));
  const shown = rows.filter((it, index) => rows.findIndex((other) => id(other) === id(it)) === index).slice(0, ROWS);
  const others = new Set(suspects.map(id)).size - 1;
  /** @type {Verdict} */
  let verdict = ["good", "Nobody", "No client is refused, stalled or churning."];
  if (suspects.length > 0) {
    verdict = ["warn", nameOf(suspects[0].client), others > 0 ? `And ${plural(others, "other")}.` : "No other client stands out."];
  } else if (!isRedisWell && busiest.length > 0) {
    verdict = ["plain", nameOf(busiest[0]), "The busiest. None is refused, stalled or churning."];
  }
  const none = shown.length === 0 && empty("The busiest clients appear here.");
  return answer("Who is doing it?", "#clients", verdict, ...shown.map(({ client, why }) => row(who(client), why)), none);
}
