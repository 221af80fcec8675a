// The charts. The proxy draws them, and the page adds their legends and a cursor.

import { get } from "../api.js";
import { el, having, update } from "../dom.js";
import { bytes, latency, perSecond, period } from "../format.js";

/** @import { Chart, Routes } from "../api.js" */

const FORMATS = { per_second: perSecond, seconds: latency, bytes };
/** The widths that the proxy draws. */
const [NARROWEST, WIDEST] = [200, 2000];

/** @type {Routes["charts"]} */
let history;
/** @type {number | null} Where the pointer is, in a picture's pixels. */
let pointer = null;

export async function charts() {
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  const guess = main.clientWidth / (main.clientWidth > 760 ? 2 : 1) - 60;
  const width = Math.round(document.querySelector(".plot")?.clientWidth || guess);
  history = await get("charts", `?width=${Math.min(Math.max(width, NARROWEST), WIDEST)}`);
  return el("div.charts", ...history.charts.map(figure));
}

/** @param {Chart} chart */
function figure({ title, unit, series, svg }) {
  const { width, height, ages, positions } = history;
  const found = positions.findIndex((position) => position >= (pointer ?? Infinity));
  const at = found < 0 ? positions.length - 1 : found;
  const known = series.filter(({ values }) => values.some((value) => value !== null));
  const legend = known.map(({ name, colour, values }) => {
    const dot = having(el("svg", having(el("circle"), { r: 4, cx: 4, cy: 4, fill: colour })), { viewBox: "0 0 8 8" });
    const value = values[at];
    return el("span", dot, name, el("b", value === null ? "–" : FORMATS[unit](value)));
  });
  // In a proxy's first second there is no sample, and so no position.
  const cursor = found >= 0 && having(el("line"), { x1: positions[at], x2: positions[at], y1: 8, y2: height - 22 });
  const src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  const picture = having(el("img"), { src, width, height, alt: `${title} over time` });
  return el(
    "section.card.chart",
    el("div.heading", el("h2", title, found >= 0 && el("small", `${period(ages[at])} ago`)), el("div.legend", ...legend)),
    el(
      known.length > 0 ? "div.plot" : "div.plot.blank",
      picture,
      cursor && having(el("svg", cursor), { viewBox: `0 0 ${width} ${height}` }),
      known.length === 0 && el("p", "Nothing measured yet."),
    ),
  );
}

document.addEventListener("pointermove", ({ target, clientX }) => {
  const box = target instanceof Element && target.closest(".plot")?.getBoundingClientRect();
  const before = pointer;
  pointer = box ? ((clientX - box.left) / box.width) * history.width : null;
  const grid = document.querySelector(".charts");
  if (grid && pointer !== before) update(grid, history.charts.map(figure));
});
