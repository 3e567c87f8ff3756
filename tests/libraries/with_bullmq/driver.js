// Lets a test call BullMQ or Bull. Each line of standard input is the body of an async function, whose result is printed.
const readline = require("node:readline");
const library = require(process.argv[2]);
const Redis = require("ioredis");

const AsyncFunction = (async () => {}).constructor;

async function bullmq({ port, cluster, prefix, name }) {
  const { FlowProducer, Queue, Worker } = library;
  const node = { host: "127.0.0.1", port };
  const connection = cluster ? new Redis.Cluster([node]) : new Redis({ ...node, maxRetriesPerRequest: null });
  const options = { connection, prefix };
  const queue = new Queue(name, options);
  await queue.waitUntilReady();
  await queue.getVersion?.();
  return {
    queue,
    flows: new FlowProducer(options),
    // With no handler, it takes a job only when it is told to, and never renews a lock.
    take: (more, token = "11111111-uuid:0") => new Worker(name, null, { ...options, ...more }).getNextJob(token),
    work: (handler, more) => new Worker(name, handler, { ...options, ...more }),
  };
}

function bull({ port, prefix, name }) {
  const open = (more) => new library(name, { prefix, redis: { host: "127.0.0.1", port }, ...more });
  return { queue: open(), take: (more) => open(more).getNextJob() };
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    const scope = await (library.Worker ? bullmq : bull)(request);
    const result = await new AsyncFunction(...Object.keys(scope), request.code)(...Object.values(scope));
    console.log(JSON.stringify(result ?? null));
  }
  process.exit(0);
}

main();
