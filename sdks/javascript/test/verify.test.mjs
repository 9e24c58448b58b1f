import { throws } from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { VerificationError, verify } from "setline";

for (const vector of JSON.parse(readFileSync(process.env.SIGNATURE_VECTORS))) {
  test(vector.name, () => {
    const { headers, secrets, brand, tolerance } = vector;
    const bodies = vector.bodyHex ? [Buffer.from(vector.bodyHex, "hex")] : [vector.body, Buffer.from(vector.body)];
    for (const body of bodies) {
      const check = () => verify(body, headers, secrets, { brand, tolerance, now: new Date(vector.now * 1000) });
      if (vector.outcome === "valid") check();
      else throws(check, vector.outcome === "invalid" ? VerificationError : TypeError);
    }
  });
}
