// Adds jobs for each line "COUNT SECONDS DELAY QUEUE RANK" of standard input. Of the rank "same", all but one are refused.
const readline = require("node:readline");
const { Queue } = require("bullmq6");
const Redis = require("ioredis");

async function main() {
  const connection = new Redis(process.env.REDIS_URL);
  const queues = { mail: new Queue("mail", { connection }) };
  await queues.mail.getVersion(); // by then it has written its `meta` key
  console.log("ready");
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [count, seconds, delay, name, rank] = line.split(" ");
    const priority = { high: 1, low: 9 }[rank];
    const jobId = rank === "same" ? "same" : undefined;
    const job = { name: "sleep", data: { seconds: Number(seconds) }, opts: { delay: 1000 * delay, priority, jobId } };
    queues[name] ??= new Queue(name, { connection });
    await queues[name].addBulk(Array(Number(count)).fill(job));
  }
  process.exit(0);
}

main();
