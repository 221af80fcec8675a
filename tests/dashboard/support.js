// A real Redis, the real binary, clients of it, and a browser that notes whatever a page must not do.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

/**
 * @import { TestContext } from "node:test"
 * @import { Page } from "playwright-core"
 */

/** Only a failing test waits this long. */
const PATIENCE_MS = 60_000;
const { BINARY, CHROMIUM, REDIS_SERVER = "redis-server", SCREENSHOTS, PATH } = process.env;
assert(BINARY && CHROMIUM, "run this with scripts/test-dashboard");

export const LAPTOP = { width: 1280, height: 800 };
export const PHONE = { width: 360, height: 740 };

const browser = await chromium.launch({
  executablePath: CHROMIUM,
  // The browser resolves no name but site.test, which stands for another site that points at this host.
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP site.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
after(() => browser.close());

/**
 * @param {string} what Completes "gave up waiting until".
 * @param {() => unknown} condition
 */
export async function eventually(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert(Date.now() < deadline, `gave up waiting until ${what}`);
    await sleep(20);
  }
}

/**
 * Starts a server for the length of a test, and waits until its output matches `ready`.
 * @param {TestContext} test
 * @param {string[]} command
 * @param {string} cwd
 * @param {RegExp} ready
 */
async function serve(test, [program, ...args], cwd, ready) {
  const child = spawn(program, args, { cwd, env: { PATH, NO_COLOR: "1" } });
  test.after(() => child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  await eventually(`${program} is ready`, () => {
    assert.equal(child.exitCode, null, output);
    return ready.test(output);
  });
  return { child, found: output.match(ready) ?? [] };
}

/**
 * @param {TestContext} test
 * @param {{ rules?: string, args?: string[] }} settings
 */
export async function startProxy(test, { rules = "extends: default", args = [] } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "redfence-"));
  test.after(() => rmSync(folder, { recursive: true }));
  const writeRules = (/** @type {string} */ text) => writeFileSync(join(folder, "rules.yaml"), text);
  writeRules(rules);
  // On a Unix socket, Redis needs no free port.
  const socket = join(folder, "redis.sock");
  const redisArgs = ["--port", "0", "--unixsocket", socket, "--save", "", "--maxmemory", "64mb"];
  const redis = await serve(test, [REDIS_SERVER, ...redisArgs], folder, /ready to accept/i);
  const ports = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--upstream", `unix://${socket}`];
  const command = [String(BINARY), "run", ...ports, "--rules", "rules.yaml", ...args];
  const { child, found } = await serve(test, command, folder, /listening clients=\S+:(\d+) admin=(\S+) /);

  /** A client that has set its name. `send` resolves once all replies are in. */
  async function client(/** @type {string} */ name) {
    const stream = connect(Number(found[1]), "127.0.0.1").on("error", () => {});
    test.after(() => stream.destroy());
    const write = (/** @type {string[][]} */ ...requests) => stream.write(requests.map(encode).join(""));
    const send = async (/** @type {string[][]} */ ...requests) => {
      write(...requests, ["ECHO", "that is all"]);
      for (let tail = ""; !tail.endsWith("that is all\r\n"); ) {
        const chunk = stream.read();
        if (chunk) tail = tail.slice(-20) + chunk;
        else await once(stream, "readable", { signal: AbortSignal.timeout(PATIENCE_MS) });
      }
    };
    await send(["CLIENT", "SETNAME", name]);
    return { send, write, close: () => stream.end() };
  }
  return { url: `http://${found[2]}/`, proxy: child, redis: redis.child, client, writeRules };
}

/** @param {string[]} words */
const encode = (words) => `*${words.length}\r\n${words.map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`).join("")}`;

/**
 * `faults` gathers console errors, exceptions, dialogs, and requests to anywhere but `url`'s origin.
 * @param {TestContext} test
 * @param {string} url
 */
export async function open(test, url) {
  const context = await browser.newContext({ viewport: LAPTOP, permissions: ["clipboard-read", "clipboard-write"] });
  test.after(() => context.close());
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  /** @type {string[]} */
  const requests = [];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
  page.on("request", (request) => {
    requests.push(request.url());
    if (![url, "data:"].some((start) => request.url().startsWith(start))) faults.push(`request: ${request.url()}`);
  });
  const response = await page.goto(url);
  return { page, faults, requests, status: response?.status() };
}

/**
 * Waits until the card with this heading shows all of `texts`.
 * @param {Page} page
 * @param {string} heading
 * @param {...(string | RegExp)} texts
 */
export async function shows(page, heading, ...texts) {
  const card = page.locator("section").filter({ has: page.getByRole("heading", { name: heading, exact: true }) });
  for (const hasText of texts) await card.filter({ hasText }).waitFor();
}

/**
 * Sees that the page needs no horizontal scrolling. With SCREENSHOTS set to a folder, saves it there.
 * @param {Page} page
 * @param {string} name
 */
export async function fits(page, name) {
  for (const size of [PHONE, { width: 1024, height: 768 }, LAPTOP]) {
    await page.setViewportSize(size);
    const overflowing = await page.evaluate(() =>
      [...document.querySelectorAll("html, .card")].filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.textContent),
    );
    assert.deepEqual(overflowing, [], `${name} at ${size.width} pixels`);
    if (!SCREENSHOTS) continue;
    await page.waitForFunction(() => [...document.querySelectorAll(".plot img")].every((it) => Math.abs(it.clientWidth - Number(it.getAttribute("width"))) < 2));
    for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(SCREENSHOTS, `${name}-${size.width}-${colorScheme}.png`), fullPage: true });
    }
  }
}
