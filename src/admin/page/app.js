// The frame of the page: its tabs, the token prompt, and keeping the view up to date.

import { NeedsToken, get, token } from "./api.js";
import { el, having, update } from "./dom.js";
import { setClock } from "./format.js";
import { badge } from "./parts.js";
import { answers } from "./views/answers.js";
import { charts } from "./views/charts.js";
import { clients, slowLog } from "./views/clients.js";
import { keys } from "./views/keys.js";
import { nodes } from "./views/nodes.js";
import { refusals, report } from "./views/refusals.js";
import { rules } from "./views/rules.js";

/**
 * @import { Overview } from "./api.js"
 * @import { Child } from "./dom.js"
 */

const REFRESH_MS = 2000;

/** @type {{ hash: string, title: string, view: (overview: Overview) => Promise<Child[]> }[]} */
const TABS = [
  { hash: "#overview", title: "Overview", view: (overview) => Promise.all([answers(overview), charts()]) },
  { hash: "#refusals", title: "Refusals", view: refusals },
  { hash: "#clients", title: "Clients", view: clients },
  { hash: "#keys", title: "Keys", view: keys },
  { hash: "#slow", title: "Slow log", view: slowLog },
  { hash: "#rules", title: "Rules", view: rules },
  { hash: "#report", title: "Report", view: report },
  { hash: "#nodes", title: "Nodes", view: nodes },
];

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));

let isPaused = false;
/** Counts refreshes, so that a slow one cannot overwrite a later one. */
let latest = 0;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

async function refresh() {
  const turn = ++latest;
  const tab = TABS.find(({ hash }) => hash === location.hash) ?? TABS[0];
  clearTimeout(timer);
  update(
    byId("tabs"),
    TABS.map(({ hash, title }) => having(el("a", title), { href: hash, "aria-current": String(hash === tab.hash) })),
  );
  try {
    const overview = await get("overview");
    setClock(overview.now);
    const content = await tab.view(overview);
    if (turn !== latest) return;
    showState(overview);
    update(byId("view"), content);
  } catch (error) {
    if (turn !== latest) return;
    if (error instanceof NeedsToken) return askForToken();
    document.body.dataset.state = "lost";
    document.title = "No contact · redfence";
    const reason = error instanceof Error ? error.message : error;
    update(byId("notices"), [el("p.notice.bad", `The proxy does not answer (${reason}). This page is out of date.`)]);
  }
  timer = setTimeout(tick, REFRESH_MS);
}

/** Leaves the page alone while nobody looks, and while text is selected for copying. */
function tick() {
  const isSelecting = getSelection()?.type === "Range";
  byId("pause").textContent = isPaused || isSelecting ? "Resume" : "Pause";
  byId("pause").classList.toggle("primary", isPaused || isSelecting);
  clearTimeout(timer);
  if (isPaused || isSelecting || document.hidden) timer = setTimeout(tick, REFRESH_MS / 4);
  else refresh();
}

/** @param {Overview} overview */
function showState({ upstream, version, up, observe, draining, rules_failed }) {
  document.body.dataset.state = "live";
  document.title = up ? "redfence" : "Redis is down · redfence";
  byId("forget").hidden = token.get() === null;
  update(byId("about"), [
    having(el("code", upstream), { title: `redfence ${version}` }),
    observe && badge("warn", "observing"),
  ]);
  const toRules = having(el("a", "See why"), { href: "#rules" });
  update(byId("notices"), [
    !up && el("p.notice.bad", "Redis does not answer."),
    draining && el("p.notice.warn", "This proxy is stopping, and closes its clients at idle moments."),
    rules_failed && el("p.notice.warn", "The last reload failed, so older rules are in force. ", toRules),
  ]);
}

function askForToken() {
  byId("complaint").textContent = token.get() === null ? "" : "That is not this proxy's token.";
  token.forget();
  for (const id of ["about", "notices", "view"]) update(byId(id), []);
  document.body.dataset.state = "locked";
  tokenField.focus();
}

byId("prompt").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(tokenField.value.trim());
  tokenField.value = "";
  refresh();
});
byId("forget").addEventListener("click", () => {
  token.forget();
  refresh();
});
byId("pause").addEventListener("click", () => {
  isPaused = !byId("pause").classList.contains("primary");
  getSelection()?.removeAllRanges();
  tick();
});
addEventListener("hashchange", refresh);
refresh();
