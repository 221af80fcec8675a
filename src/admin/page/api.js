// The routes that the page reads, and the token that it reads them with.

/**
 * @typedef {{ address: string, user: string, name: string, library?: string }} Who
 * @typedef {Who & { share: number }} Sharer
 * @typedef {{ db: number, calls: number, bytes: number, clients: Sharer[] }} Load
 * @typedef {Who & {
 *   rule: string, mode: string, concern: string, command: string, db: number, key: string | null,
 *   largest: number | null, count: number, time: string, last: string,
 * }} Refusal
 * @typedef {{
 *   address: string, role: string, replica_of: string | null, slots: [number, number][], up: boolean,
 *   memory_used: number | null, memory_limit: number | null, full_in_seconds: number | null,
 * }} RedisNode
 * @typedef {{
 *   title: string, unit: "per_second" | "seconds" | "bytes", svg: string,
 *   series: { name: string, colour: string, values: (number | null)[] }[],
 * }} Chart
 * @typedef {{
 *   "overview": {
 *     version: string, now: string, upstream: string, up: boolean, observe: boolean, draining: boolean,
 *     rules_failed: boolean, clients: number, waiting_clients: number, commands_per_second: number | null,
 *     p99_seconds: number | null, recent: { seconds: number, refused: number, would_refuse: number },
 *   },
 *   "charts": { width: number, height: number, ages: number[], positions: number[], charts: Chart[] },
 *   "nodes": { nodes: RedisNode[] },
 *   "refusals": { refusals: Refusal[] },
 *   "exceptions": { yaml: string | null },
 *   "rules": {
 *     since: string, last_reload: { time: string, error: string | null } | null, warnings: string | null,
 *     rules: { name: string, place: string, mode: string, message: string | null, hits: Record<string, number> }[],
 *   },
 *   "big-keys": {
 *     keys: { key: string, db: number, bytes: number | null, elements: number | null, clients: Sharer[] }[],
 *   },
 *   "hot-keys": Record<"by_calls" | "by_bytes", (Load & { key: string })[]>,
 *   "patterns": { patterns: (Load & { pattern: string })[] },
 *   "clients": {
 *     total: number,
 *     clients: (Who & {
 *       db: number, state: string, last_command: string | null, age_seconds: number, idle_seconds: number,
 *       held_bytes: number, stall: { seconds: number, waiting_bytes: number, cause: string } | null,
 *     })[],
 *   },
 *   "findings": { kind: string, client: Who, detail: string, count: number, last: string }[],
 *   "sources": {
 *     source: string, open: number, idle: number, opened: number, refused: number, short_lived: number,
 *     churning: boolean, piling_up: boolean,
 *   }[],
 *   "slowlog": { time: string, client: Who, commands: string[], redis_micros: number, proxy_micros: number }[],
 * }} Routes
 * @typedef {Routes["overview"]} Overview
 */

const TIMEOUT_MS = 10_000;
const STORAGE_KEY = "redfence-token";

export class NeedsToken extends Error {}

// Session storage belongs to one tab and one origin. A cookie would also go to the host's other ports.
export const token = {
  get: () => sessionStorage.getItem(STORAGE_KEY),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(STORAGE_KEY, value),
  forget: () => sessionStorage.removeItem(STORAGE_KEY),
};

/**
 * @template {keyof Routes} Route
 * @param {Route} route
 * @returns {Promise<Routes[Route]>}
 */
export async function get(route, query = "") {
  const given = token.get();
  // No header can carry anything else.
  if (given !== null && !/^[!-~]+$/.test(given)) throw new NeedsToken();
  const response = await fetch(`api/${route}${query}`, {
    headers: given === null ? {} : { authorization: `Bearer ${given}` },
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.status === 401) throw new NeedsToken();
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}
