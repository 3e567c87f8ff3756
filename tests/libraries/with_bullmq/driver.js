// Lets a test call BullMQ. Each line of standard input is the body of an async function, whose result is printed.
const readline = require("node:readline");
const { FlowProducer, Queue, Worker } = require(process.argv[2]);
const Redis = require("ioredis");

const AsyncFunction = (async () => {}).constructor;

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { port, cluster, prefix, name, code } = JSON.parse(line);
    const node = { host: "127.0.0.1", port };
    const connection = cluster ? new Redis.Cluster([node]) : new Redis({ ...node, maxRetriesPerRequest: null });
    const options = { connection, prefix };
    const scope = {
      queue: new Queue(name, options),
      flows: new FlowProducer(options),
      // With no handler, it takes a job only when it is told to, and never renews a lock.
      take: (more, token = "11111111-uuid:0") => new Worker(name, null, { ...options, ...more }).getNextJob(token),
      work: (handler, more) => new Worker(name, handler, { ...options, ...more }),
    };
    await scope.queue.getVersion();
    const result = await new AsyncFunction(...Object.keys(scope), code)(...Object.values(scope));
    console.log(JSON.stringify(result ?? null));
  }
  process.exit(0);
}

main();
