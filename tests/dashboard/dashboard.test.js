// The page in headless Chromium.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { LAPTOP, eventually, fits, open, shows, startProxy } from "./support.js";

/** @import { Page } from "playwright-core" */

const TOKEN = "correct-horse-battery-staple";
const KEY = "cart:<img src=x onerror=alert(1)>";
const NAME = "<script>alert(2)</script>";
const MESSAGE = "<b onmouseover=alert(3)>Keep carts small</b> &amp; tidy";
const RULES = `
rules:
  - { name: carts-stay-small, match: { keys: ["cart:*"] }, limits: { value_size: { deny: 4kb } }, message: "${MESSAGE}" }
  - { name: no-sorting, mode: observe, match: { commands: [SORT] }, action: deny }
`;

/**
 * Opens a tab, and sees that its cards show these texts and that it fits.
 * @param {Page} page
 * @param {string} scene
 * @param {string} tab
 * @param {Record<string, (string | RegExp)[]>} cards
 */
async function visit(page, scene, tab, cards) {
  await page.getByRole("link", { name: tab, exact: true }).click();
  for (const [heading, texts] of Object.entries(cards)) await shows(page, heading, ...texts);
  assert.equal(await page.locator("main :is(script, img[src=x], [onerror], [onmouseover])").count(), 0);
  await fits(page, `${scene}-${tab.toLowerCase().replace(" ", "-")}`);
}

test("an idle proxy says on each tab that there is nothing to see", async (test) => {
  const { page, faults } = await open(test, (await startProxy(test)).url);
  await visit(page, "empty", "Overview", {
    "Is Redis well?": ["Healthy", "of 64 MB"],
    "What is being refused?": ["Nothing"],
    "Who is doing it?": ["Nobody"],
    Latency: ["Nothing measured yet"],
  });
  await visit(page, "empty", "Refusals", { "Recent refusals": ["Nothing has been refused"] });
  await visit(page, "empty", "Clients", { Trouble: ["No client has stalled"], Connections: ["No client is connected"] });
  await visit(page, "empty", "Keys", { "Big keys": ["No big key"], "Hot keys, by calls": ["No traffic yet"] });
  await visit(page, "empty", "Slow log", { "Slow log": ["Nothing has been slow"] });
  await visit(page, "empty", "Rules", { "Last reload": ["none since the start"], Rules: ["no-flush"] });
  await visit(page, "empty", "Report", { Report: ["Nothing was refused"] });
  await visit(page, "empty", "Nodes", { Nodes: ["redis.sock", "primary", "of 64 MB"] });
  assert.deepEqual(faults, []);
});

test("a busy proxy names what is refused and who does it, and HTML in names stays text", async (test) => {
  const { url, client } = await startProxy(test, { rules: RULES });
  const [shop, vandal, stalled, batch] = await Promise.all(["shop", NAME, "exporter", "batch-" + "x".repeat(150)].map(client));
  await shop.send(["SET", "<i>export</i>", "x".repeat(1 << 20)]);
  stalled.write(...Array(16).fill(["GET", "<i>export</i>"]));
  await vandal.send(["FLUSHALL"], ["FLUSHALL"], ["SET", KEY, "x".repeat(5000)]);
  await batch.send(["SORT", "k".repeat(300)]);
  await eventually("reconnecting counts as churn", async () => {
    await Promise.all(Array.from({ length: 25 }, async () => (await client("cron")).close()));
    return (await (await fetch(`${url}api/findings`)).text()).includes("churn");
  });
  let isBusy = true;
  const traffic = (async () => {
    for (; isBusy; await sleep(50)) await shop.send(...Array(100).fill(["GET", KEY]));
  })();

  const { page, faults } = await open(test, url);
  await visit(page, "busy", "Overview", {
    "What is being refused?": ["3 refused", "1 more would be", /FLUSHALL.*2 in all/, "carts-stay-small"],
    "Who is doing it?": [/exporter.*stalled/, "churning", NAME, "3 refused"],
    Traffic: [/commands[1-9][\d,.]*\/s/],
    Latency: [/p99[\d.]+ [µm]?s/],
    Memory: ["maxmemory64 MB"],
  });
  for (const picture of await page.locator(".answer, .plot img").all()) {
    const box = await picture.boundingBox();
    assert(box && box.y + box.height <= LAPTOP.height, "the answers and charts are on the first screen");
  }
  await page.waitForFunction(() => [...document.images].every((image) => image.naturalWidth > 0));
  await page.locator(".plot").first().hover({ position: { x: 60, y: 50 } });
  await page.getByRole("heading", { name: /Memory\s*\d+ (s|min) ago/ }).waitFor();

  await visit(page, "busy", "Refusals", { "Recent refusals": [KEY, NAME, "up to 4.88 KB", "would refuse"] });
  await visit(page, "busy", "Clients", { Trouble: ["stalled"], Hosts: ["127.0.0.1"], Connections: [NAME, /Age\s*exporter.*stalled for/] });
  await visit(page, "busy", "Keys", { "Big keys": ["<i>export</i>", "1 MB"], "Hot keys, by calls": [KEY] });
  isBusy = false;
  await traffic;
  await shop.send(["EVAL", "for i = 1, 2e7 do end", "0"]);
  await visit(page, "busy", "Slow log", { "Slow log": [/EVAL.*shop/] });
  await visit(page, "busy", "Rules", { Rules: [MESSAGE] });
  await visit(page, "busy", "Report", { Report: ['commands: ["SORT"]'] });
  await page.getByRole("button", { name: "Copy YAML" }).click();
  const { yaml } = await (await fetch(`${url}api/exceptions`)).json();
  await eventually("it is copied", async () => (await page.evaluate(() => navigator.clipboard.readText())) === yaml);
  assert.deepEqual(faults, []);
});

test("a failed reload, Redis going down and the proxy going away all show without a reload of the page", async (test) => {
  const { url, proxy, redis, writeRules } = await startProxy(test);
  const { page, faults } = await open(test, url);
  await shows(page, "Is Redis well?", "Healthy");
  writeRules("rules: [{ name: typo, action: <u>deny</u> }]");
  await page.getByRole("link", { name: "See why" }).click();
  await visit(page, "broken", "Rules", { "Last reload": ["failed", "<u>deny</u>"] });
  redis.kill();
  await visit(page, "broken", "Overview", { "Is Redis well?": ["Down"] });
  assert.deepEqual(faults, []);
  proxy.kill("SIGKILL");
  await page.getByText("The proxy does not answer").waitFor();
});

test("the page asks for the token, keeps it out of URLs and cookies, and forgets it", async (test) => {
  const { url, client } = await startProxy(test, { args: ["--admin-token", TOKEN] });
  await (await client("secret-name")).send(["FLUSHALL"]);
  const { page, faults, requests, status } = await open(test, url);
  const field = page.getByLabel("Admin token");
  const enter = (/** @type {string} */ token) => field.fill(token).then(() => field.press("Enter"));
  assert.equal(status, 401);
  await enter("wrong-horse-battery-staple");
  await page.getByText("That is not this proxy's token").waitFor();
  await fits(page, "token");
  await enter("“pasted with quotes”");
  await enter(` ${TOKEN} `);
  await shows(page, "Who is doing it?", "secret-name");
  await page.reload();
  await shows(page, "Who is doing it?", "secret-name");
  assert.deepEqual(await page.context().cookies(), []);

  await page.getByRole("button", { name: "Sign out" }).click();
  await field.waitFor();
  assert.doesNotMatch(await page.content(), /secret-name/);
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
  assert.deepEqual(requests.filter((request) => request.includes("horse")), []);
  assert.deepEqual(faults.filter((fault) => !fault.includes("401")), []);
});

test("a page of another site can neither read the API nor frame the dashboard", async (test) => {
  const { url } = await startProxy(test);
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end(`<iframe src="${url}"></iframe>`));
  test.after(() => site.close());
  await once(site.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (site.address());
  const { page, faults } = await open(test, `http://site.test:${port}/`);
  await eventually("framing is refused", () => faults.some((fault) => fault.includes("frame-ancestors")));
  assert.equal(await page.evaluate((url) => fetch(`${url}api/refusals`).then(() => "read", () => "refused"), url), "refused");

  // As after DNS rebinding: the site's own name leads to the admin port.
  const rebound = await page.goto(`${url.replace("127.0.0.1", "site.test")}api/refusals`);
  assert.equal(rebound?.status(), 403);
});
