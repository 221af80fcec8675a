// Clients, those in trouble first, and the slow log.

import { get } from "../api.js";
import { el } from "../dom.js";
import { bytes, count, latency, period, plural } from "../format.js";
import { badge, card, pair, table, when, who } from "../parts.js";

/** @type {Record<string, string>} */
const TROUBLES = { churn: "churning", leak: "piling up", interleaved: "garbled", over_limit: "turned away" };

/** @param {string} kind Of a finding. */
export const troubleName = (kind) => TROUBLES[kind] ?? kind.replaceAll("_", " ");

export async function clients() {
  const [findings, sources, { total, clients }] = await Promise.all([get("findings"), get("sources"), get("clients")]);
  return [
    card(
      "Trouble",
      "What clients have done wrong, the latest first.",
      table(findings, "No client has stalled, churned, leaked connections or sent garbled requests.", [
        ["Client", (it) => who(it.client)],
        ["Trouble", (it) => badge("warn", troubleName(it.kind))],
        ["What was seen", (it) => el("div.prose", it.detail)],
        ["Times", (it) => count(it.count), "figure"],
        ["Last", (it) => when(it.last), "figure"],
      ]),
    ),
    card(
      "Hosts",
      "Those that churn or pile up connections come first.",
      table(sources, "No host has connected yet.", [
        ["Host", (it) => el("div.line", it.source, it.churning && badge("warn", "churning"), it.piling_up && badge("warn", "piling up"))],
        ["Open", (it) => count(it.open), "figure"],
        ["Idle", (it) => count(it.idle), "figure"],
        ["Opened", (it) => count(it.opened), "figure"],
        ["Short-lived", (it) => count(it.short_lived), "figure"],
        ["Turned away", (it) => count(it.refused), "figure"],
      ]),
    ),
    card(
      "Connections",
      `${total > clients.length ? `${clients.length} of ` : ""}${plural(total, "client")}, the stalled first.`,
      table(clients, "No client is connected.", [
        ["Client", (it) => who(it, it.address)],
        ["State", (it) => (it.stall ? pair(badge("bad", `stalled for ${period(it.stall.seconds)}`), `${bytes(it.stall.waiting_bytes)} unread`) : it.state)],
        ["Last command", (it) => it.last_command && el("code", it.last_command)],
        ["Db", (it) => String(it.db), "figure"],
        ["Held", (it) => bytes(it.held_bytes), "figure"],
        ["Idle", (it) => period(it.idle_seconds), "figure"],
        ["Age", (it) => period(it.age_seconds), "figure"],
      ]),
    ),
  ];
}

export async function slowLog() {
  return [
    card(
      "Slow log",
      "Requests and pipelines that took long, the latest first.",
      table(await get("slowlog"), "Nothing has been slow.", [
        ["Commands", (it) => el("code", it.commands.join(", "))],
        ["Client", (it) => who(it.client)],
        ["In Redis", (it) => latency(it.redis_micros / 1e6), "figure"],
        ["In the proxy", (it) => latency(it.proxy_micros / 1e6), "figure"],
        ["When", (it) => when(it.time), "figure"],
      ]),
    ),
  ];
}
