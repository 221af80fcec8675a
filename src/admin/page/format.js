// Numbers and times as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** How far the proxy's clock is ahead of the browser's, in milliseconds. */
let skew = 0;

/** @param {string} now The proxy's time. */
export function setClock(now) {
  skew = Date.parse(now) - Date.now();
}

/** @param {string} time */
export const secondsSince = (time) => Math.max(0, Date.now() + skew - Date.parse(time)) / 1000;

/** @param {number} value */
export const count = (value) => whole.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} share From 0 to 1. */
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${count(100 * share)}%`);

/** @param {number} value */
export const perSecond = (value) => `${value < 10 ? Number(value.toFixed(1)) : count(value)}/s`;

/**
 * @param {number} value
 * @param {Record<string, number>} sizes By symbol, the smallest first.
 * @param {Intl.NumberFormat} format
 */
function scaled(value, sizes, format) {
  const units = Object.entries(sizes);
  const [symbol, size] = units.findLast(([, size]) => size <= value) ?? units[0];
  return `${format.format(value / size)} ${symbol}`;
}

/** @param {number} value */
export const bytes = (value) => scaled(value, { B: 1, KB: 2 ** 10, MB: 2 ** 20, GB: 2 ** 30 }, rough);

/** @param {number} seconds */
export const latency = (seconds) => scaled(seconds, { µs: 1e-6, ms: 1e-3, s: 1 }, rough);

/** @param {number} seconds */
export const period = (seconds) => scaled(seconds, { s: 1, min: 60, h: 3600, d: 86400 }, whole);

/** @param {string} time */
export const ago = (time) => (secondsSince(time) < 3 ? "just now" : `${period(secondsSince(time))} ago`);

/** @param {string} address With or without a port. */
export const host = (address) => address.replace(/^\[(.*)\]:\d+$|^([\d.]+):\d+$/, "$1$2");
