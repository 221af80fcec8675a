// Recent refusals, and the report with the exceptions that would let them pass.

import { get } from "../api.js";
import { el } from "../dom.js";
import { bytes, count } from "../format.js";
import { badge, card, empty, pair, table, when, who } from "../parts.js";

/** @import { Refusal } from "../api.js" */

/** @param {Refusal} refusal */
function reason({ concern, largest }) {
  const amount = largest === null ? "" : `, up to ${(concern.endsWith("size") ? bytes : count)(largest)}`;
  return concern !== "action" && concern + amount;
}

export async function refusals() {
  return [
    card(
      "Recent refusals",
      "The latest first. Repeats by one client are summed up, and show their first key.",
      table((await get("refusals")).refusals, "Nothing has been refused.", [
        ["Command", (it) => pair(el("code", it.command), el("span", `db ${it.db}`, it.key !== null && " · ", it.key && el("code", it.key)))],
        ["Client", (it) => who(it)],
        ["Rule", (it) => pair(it.rule, reason(it))],
        ["Verdict", (it) => (it.mode === "observe" ? badge("warn", "would refuse") : badge("bad", "refused"))],
        ["Times", (it) => count(it.count), "figure"],
        ["Last", (it) => when(it.last), "figure"],
      ]),
    ),
  ];
}

export async function report() {
  const { yaml } = await get("exceptions");
  return [
    card(
      "Report",
      "All that was refused, or would have been, as the narrowest rules that let it pass.",
      yaml === null
        ? empty("Nothing was refused, or would have been. Run with --observe to try rules without enforcing them.")
        : el("div.listing", el("button.copy", "Copy YAML"), el("pre", yaml)),
    ),
  ];
}

document.addEventListener("click", async ({ target: button }) => {
  if (!(button instanceof Element && button.matches(".copy"))) return;
  const listing = /** @type {Element} */ (button.nextElementSibling);
  try {
    await navigator.clipboard.writeText(listing.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers offer the clipboard only on localhost and over HTTPS.
    getSelection()?.selectAllChildren(listing);
    button.textContent = "Selected: press Ctrl+C";
  }
});
