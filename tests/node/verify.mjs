// Reads { secret, brand, requests: [{ headers, body }] }, checks both signatures of each request,
// and prints how many it checked.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { json } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const { secret, brand, requests } = await json(process.stdin);
const standard = new Webhook(secret, secret.startsWith("whsec_") ? {} : { format: "raw" });

for (const { headers, body } of requests) {
  standard.verify(body, headers);

  const signature = headers[`x-${brand.toLowerCase()}-signature`];
  const [, time, digest] = /^t=(\d+),v1=([0-9a-f]{64})$/.exec(signature) ?? assert.fail(`malformed: ${signature}`);
  assert.equal(digest, createHmac("sha256", secret).update(`${time}.${body}`).digest("hex"));
  assert.ok(Math.abs(Date.now() / 1000 - Number(time)) < 300, `stale: ${signature}`);
}
console.log(requests.length);
