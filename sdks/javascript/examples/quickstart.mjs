// Sets up a service, publishes an event, receives it and verifies it.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { Setline, verify } from "setline";

const receiver = createServer().listen(0, "127.0.0.1");
await once(receiver, "listening");

const client = new Setline(); // reads SETLINE_URL and SETLINE_API_KEY
const shop = await client.service.create({ name: `javascript-shop-${Date.now()}` });
await client.eventType.create(shop.id, { name: "invoice.paid" });
await client.user.create(shop.id, { name: "acme" });
const { secret } = await client.channel.create(shop.id, "acme", {
  url: `http://127.0.0.1:${receiver.address().port}/`,
  eventTypes: ["invoice.*"],
});

const arrival = once(receiver, "request");
await client.event.publish(shop.id, "acme", { eventType: "invoice.paid", payload: { amount: 42 } });

const [request, response] = await arrival;
const body = await buffer(request);
verify(body, request.headers, secret); // throws if the request is not Setline's
response.writeHead(204, { connection: "close" }).end();
receiver.close();

const { event, data } = JSON.parse(body);
console.log(`verified ${event} of ${data.amount}`);
