// The rules in force with their hits, and how the last reload went.

import { get } from "../api.js";
import { el } from "../dom.js";
import { count, plural } from "../format.js";
import { badge, card, pair, table, when } from "../parts.js";

/** @typedef {{ hits: Record<string, number> }} Counted */

const ACTIONS = { deny: "Denied", warn: "Warned", rewrite: "Rewritten", allow: "Allowed" };

/** @param {Counted} rule */
const allHits = ({ hits }) => Object.values(hits).reduce((sum, hits) => sum + hits, 0);

/**
 * @param {[string, string]} action With its title.
 * @returns {[string, (rule: Counted) => string, "figure"]}
 */
const hitsColumn = ([action, title]) => [title, ({ hits }) => (hits[action] ? count(hits[action]) : ""), "figure"];

export async function rules() {
  const { since, last_reload: reload, warnings, rules } = await get("rules");
  const outcome = reload?.error ? badge("bad", "failed") : badge("good", "succeeded");
  const inForce = el("span", `The ${plural(rules.length, "rule")} in force were loaded `, when(since), ".");
  return [
    card(
      "Last reload",
      "",
      reload
        ? el("p.line", outcome, el("span", "Tried ", when(reload.time), "."), inForce)
        : el("p.line", badge("plain", "none since the start"), inForce),
      reload?.error && el("pre", reload.error),
      warnings && el("pre", warnings),
    ),
    card(
      "Rules",
      "Hits since the start, the most first.",
      table(rules.toSorted((a, b) => allHits(b) - allHits(a)), "No rule is in force, so every command passes.", [
        ["Rule", (it) => pair(it.name, it.message && el("div.prose", it.message))],
        ["From", (it) => el("code", it.place)],
        ["Mode", (it) => badge(it.mode === "observe" ? "warn" : "plain", it.mode)],
        ...Object.entries(ACTIONS).map(hitsColumn),
      ]),
    ),
  ];
}
