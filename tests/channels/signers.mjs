// Reads { secrets, requests: [{ headers, body }] }. For each request, prints the positions of the secrets
// that verify it: first by Standard Webhooks, then by the branded header.
import { createHmac } from "node:crypto";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";

// The packages are installed in the folder that this is run from.
const { Webhook } = createRequire(`${process.cwd()}/`)("standardwebhooks");

function standard(secret, { headers, body }) {
  try {
    return Boolean(new Webhook(secret).verify(body, headers));
  } catch {
    return false;
  }
}

function branded(secret, { headers, body }) {
  const time = headers["webhook-timestamp"];
  const digest = createHmac("sha256", secret).update(`${time}.${body}`).digest("hex");
  return headers["x-setline-signature"] === `t=${time},v1=${digest}`;
}

const { secrets, requests } = await json(process.stdin);
const signers = (request, verifies) => secrets.flatMap((secret, index) => (verifies(secret, request) ? [index] : []));
console.log(JSON.stringify(requests.map((request) => [signers(request, standard), signers(request, branded)])));
