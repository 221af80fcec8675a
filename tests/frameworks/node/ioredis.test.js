import assert from "node:assert/strict";
import { once } from "node:events";
import { beforeEach, describe, test } from "node:test";
import Redis from "ioredis";
import { DIRECT_URL, PROXY_URL, eventually, upTo } from "./support.js";

for (const protocol of [2, 3]) {
  describe(`RESP${protocol}`, () => {
    function connect(t, options, url = PROXY_URL) {
      const client = new Redis(url, { protocol, retryStrategy: null, ...options });
      t.after(() => client.disconnect());
      return client;
    }

    beforeEach((t) => connect(t, {}, DIRECT_URL).flushall());

    test("commands sent at once are answered in order, in the chosen database", async (t) => {
      const client = connect(t, { db: 4, connectionName: "shop", enableAutoPipelining: true });
      assert.deepEqual(await Promise.all(upTo(2000).map(() => client.incr("count"))), upTo(2000));
      assert.equal(await client.client("GETNAME"), "shop");
      assert.equal(await connect(t, { db: 4 }, DIRECT_URL).get("count"), "2000");
    });

    test("a transaction runs unless a watched key changed", async (t) => {
      const [client, other] = [connect(t), connect(t)];
      await client.watch("stock");
      await other.set("stock", 5);
      assert.equal(await client.multi().decr("stock").exec(), null);
      assert.deepEqual(await client.multi().decr("stock").exec(), [[null, 4]]);
    });

    test("a defined command runs by body, and then by hash", async (t) => {
      const client = connect(t);
      client.defineCommand("add", { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], ARGV[1])" });
      assert.deepEqual([await client.add("count", 2), await client.add("count", 3)], [2, 5]);
    });

    test("KEYS and a scan stream find the same keys", async (t) => {
      const client = connect(t);
      const names = upTo(2500).map((number) => `user:${number}`);
      await client.mset(names.flatMap((name) => [name, "x"]));
      assert.deepEqual((await client.keys("user:*")).sort(), names.sort());
      assert.deepEqual(new Set((await client.scanStream({ count: 5000 }).toArray()).flat()), new Set(names));
    });

    test("a subscriber hears a binary message", async (t) => {
      const [subscriber, publisher] = [connect(t), connect(t)];
      const message = Buffer.from([0, 13, 10, 255]);
      await subscriber.subscribe("news");
      const [[, heard]] = await Promise.all([once(subscriber, "messageBuffer"), publisher.publish("news", message)]);
      assert.deepEqual(heard, message);
    });

    test("a blocked client is woken by its id", async (t) => {
      const [waiter, operator] = [connect(t), connect(t)];
      const id = await waiter.client("ID");
      const pop = waiter.blpop("jobs", 0);
      await eventually(() => operator.client("UNBLOCK", id));
      assert.equal(await pop, null);
    });

    test("a refusal is thrown, and the connection lasts", async (t) => {
      const client = connect(t);
      await client.set("key", "kept");
      await assert.rejects(client.flushdb(), /NOPERM redfence: .*extends: flushable/);
      assert.equal(await client.get("key"), "kept");
    });
  });
}
