// Bull 4 as n8n sets it up: named jobs with a priority, which are removed as they end. It is a worker or a producer.
const readline = require("node:readline");
const Bull = require("bull");
const Redis = require("ioredis");

const queue = new Bull("mail", process.env.REDIS_URL, { settings: { maxStalledCount: 0 } });

function work() {
  const connection = new Redis(process.env.REDIS_URL);
  queue.process("job", 1, async (job) => {
    const waited = (Date.now() - job.timestamp) / 1000;
    await connection.rpush("started", `${Date.now() / 1000} ${waited}`);
    await new Promise((resolve) => setTimeout(resolve, 1000 * job.data.seconds));
    await connection.rpush("done", `${Date.now() / 1000} ${waited}`);
  });
  process.on("SIGTERM", () => queue.close().then(() => process.exit(0)));
}

async function produce() {
  await queue.isReady();
  console.log("ready");
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [count, seconds, , , rank] = line.split(" ");
    const opts = { priority: rank === "high" ? 50 : 100, removeOnComplete: true, removeOnFail: true };
    await queue.addBulk(Array(Number(count)).fill({ name: "job", data: { seconds: Number(seconds) }, opts }));
  }
  process.exit(0);
}

({ work, produce })[process.argv[2]]();
