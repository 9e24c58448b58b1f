// Prints events a second. sdks/bench runs it.
import { Setline } from "setline";

const [size, callers, seconds] = process.argv.slice(2).map(Number);
const client = new Setline();
const event = { user: "acme", eventType: "invoice.paid", payload: JSON.parse(process.env.PAYLOAD) };

async function publish() {
  if (size > 1)
    return (await client.event.publishBatch("bench", Array(size).fill(event))).filter(({ id }) => id).length;
  await client.event.publish("bench", "acme", event);
  return 1;
}

const started = performance.now();
const elapsed = () => (performance.now() - started) / 1000;

async function caller() {
  let accepted = 0;
  while (elapsed() < seconds) accepted += await publish();
  return accepted;
}

const counts = await Promise.all(Array.from({ length: callers }, caller));
console.log(String(counts.reduce((sum, count) => sum + count) / elapsed()));
