// A BullMQ 6 worker with default settings, for each queue that is named. Only its name and SIGTERM are seen to.
// WORKER_OPTIONS may hold other settings, as JSON.
const { Worker } = require("bullmq6");
const Redis = require("ioredis");

const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });

async function handle(job) {
  const note = (list) => connection.rpush(list, `${Date.now() / 1000} ${waited}`);
  const waited = (Date.now() - job.timestamp - (job.opts.delay ?? 0)) / 1000;
  await note("started");
  await new Promise((resolve) => setTimeout(resolve, 1000 * job.data.seconds));
  await note("done");
}

const options = { connection, name: process.env.POD_NAME, ...JSON.parse(process.env.WORKER_OPTIONS ?? "{}") };
const workers = process.argv.slice(2).map((queue) => new Worker(queue, handle, options));

process.on("SIGTERM", async () => {
  await Promise.all(workers.map((worker) => worker.close()));
  process.exit(0);
});
