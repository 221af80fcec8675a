import assert from "node:assert/strict";
import { beforeEach, describe, test } from "node:test";
import { WatchError, createClient } from "redis";
import { DIRECT_URL, PROXY_URL, eventually, upTo } from "./support.js";

for (const RESP of [2, 3]) {
  describe(`RESP${RESP}`, () => {
    async function connect(t, options) {
      const client = await createClient({ url: PROXY_URL, RESP, ...options }).connect();
      t.after(() => client.destroy());
      return client;
    }

    beforeEach(async (t) => (await connect(t, { url: DIRECT_URL })).flushAll());

    test("commands sent at once are answered in order, in the chosen database", async (t) => {
      const client = await connect(t, { database: 5, name: "shop" });
      assert.deepEqual(await Promise.all(upTo(2000).map(() => client.incr("count"))), upTo(2000));
      const { name, db, id } = await client.clientInfo();
      assert.deepEqual([name, db, id], ["shop", 5, await client.clientId()]);
      assert.equal((await client.clientList()).find((row) => row.id === id).name, "shop");
    });

    test("a transaction runs unless a watched key changed", async (t) => {
      const [client, other] = [await connect(t), await connect(t)];
      await client.watch("stock");
      await other.set("stock", 5);
      await assert.rejects(client.multi().decr("stock").exec(), WatchError);
      assert.deepEqual(await client.multi().decr("stock").get("stock").exec(), [4, "4"]);
    });

    test("a consumer group waits for an entry", async (t) => {
      const [consumer, producer] = [await connect(t), await connect(t)];
      await consumer.xGroupCreate("events", "group", "$", { MKSTREAM: true });
      const read = consumer.xReadGroup("group", "me", { key: "events", id: ">" }, { BLOCK: 0 });
      const id = await producer.xAdd("events", "*", { kind: "login" });
      const [{ messages }] = await read;
      assert.deepEqual([messages[0].id, messages[0].message.kind], [id, "login"]);
      assert.equal(await consumer.xAck("events", "group", id), 1);
    });

    test("a subscriber hears each message in order", async (t) => {
      const subscriber = await connect(t);
      // In RESP3 a subscriber may send any command.
      const publisher = RESP === 3 ? subscriber : await connect(t);
      const heard = [];
      await subscriber.subscribe("news", (message) => heard.push(Number(message)));
      await Promise.all(upTo(100).map((number) => publisher.publish("news", String(number))));
      await eventually(() => heard.length === 100);
      assert.deepEqual(heard, upTo(100));
    });

    test("the client-side cache hears of changes", { skip: RESP === 2 }, async (t) => {
      const [client, writer] = [await connect(t, { clientSideCache: { ttl: 0 } }), await connect(t)];
      await writer.set("price", "1");
      assert.deepEqual([await client.get("price"), await client.get("price")], ["1", "1"]);
      assert.equal(client.clientSideCache.stats().hitCount, 1);
      await writer.set("price", "2");
      await eventually(async () => (await client.get("price")) === "2");
    });

    test("a refusal is thrown, and the connection lasts", async (t) => {
      const client = await connect(t);
      await client.set("key", "kept");
      await assert.rejects(client.flushDb(), /NOPERM redfence: .*extends: flushable/);
      assert.equal(await client.get("key"), "kept");
    });
  });
}
