import assert from "node:assert/strict";
import { test } from "node:test";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { PROXY_URL, eventually, upTo } from "./support.js";

const connection = { url: PROXY_URL };

/** A queue of its own for the test, with a worker. `result` waits for a job to end. */
async function start(t, name, work) {
  const queue = new Queue(name, { connection });
  const events = new QueueEvents(name, { connection, lastEventId: "0" });
  const worker = new Worker(name, work, { connection, concurrency: 8, name: "packer" });
  t.after(() => Promise.all([worker, events, queue].map((part) => part.close())));
  await events.waitUntilReady();
  return { queue, result: (job) => job.waitUntilFinished(events) };
}

test("each job of a bulk runs once", async (t) => {
  const ran = [];
  const { queue } = await start(t, "bulk", async (job) => void ran.push(job.data));
  await queue.addBulk(upTo(500).map((data) => ({ name: "count", data })));
  await eventually(async () => (await queue.getCompletedCount()) === 500);
  assert.deepEqual(
    ran.sort((left, right) => left - right),
    upTo(500),
  );
});

test("a delayed job is retried until it succeeds", async (t) => {
  const { queue, result } = await start(t, "retries", async (job) => {
    if (job.attemptsMade < 2) throw new Error("not yet");
    return job.attemptsMade;
  });
  assert.equal(await result(await queue.add("flaky", {}, { delay: 50, priority: 3, attempts: 3, backoff: 20 })), 2);
  await assert.rejects(result(await queue.add("doomed", {})), /not yet/);
});

test("a parent gets its children's results", async (t) => {
  const { result } = await start(t, "flow", async (job) =>
    job.name === "sum" ? Object.values(await job.getChildrenValues()).reduce((sum, part) => sum + part) : job.data.part,
  );
  const flows = new FlowProducer({ connection });
  t.after(() => flows.close());
  const children = upTo(10).map((part) => ({ name: "part", queueName: "flow", data: { part } }));
  const { job } = await flows.add({ name: "sum", queueName: "flow", children });
  assert.equal(await result(job), 55);
});

test("a scheduler repeats its job", async (t) => {
  const { queue } = await start(t, "schedule", async () => {});
  await queue.upsertJobScheduler("tick", { every: 100, limit: 3 });
  await eventually(async () => (await queue.getCompletedCount()) === 3);
});

test("a large job passes, workers are listed, and the queue can be obliterated", async (t) => {
  const { queue, result } = await start(t, "large", async (job) => job.data.length);
  assert.equal(await result(await queue.add("measure", "x".repeat(100_000))), 100_000);
  await eventually(async () => (await queue.getWorkers()).length === 1);
  await queue.obliterate();
  assert.equal(await queue.getCompletedCount(), 0);
});
