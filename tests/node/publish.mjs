// Reads { url, messages: [{ routingKey, body }] }, publishes them, and prints how many were confirmed.
import { json } from "node:stream/consumers";
import amqp from "amqplib";

const { url, messages } = await json(process.stdin);
const connection = await amqp.connect(url);
const channel = await connection.createConfirmChannel();
for (const { routingKey, body } of messages) {
  channel.publish("setline.events", routingKey, Buffer.from(body), { persistent: true });
}
await channel.waitForConfirms();
await connection.close();
console.log(messages.length);
