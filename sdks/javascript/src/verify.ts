import { createHmac, timingSafeEqual } from "node:crypto";
import { VerificationError } from "./errors.js";

export interface VerifyOptions {
  /** How many seconds a signature's time may differ from now; 300 by default. */
  tolerance?: number;
  /** The service's brand, which names the `X-<brand>-Signature` header. */
  brand?: string;
  now?: Date;
}

/** Node's `request.headers`, or a Fetch API `Headers`. */
export type RequestHeaders = Record<string, string | string[] | undefined> | Iterable<[string, string]>;

interface Claim {
  timestamp: string;
  signatures: string[];
  sign(secret: string): string;
}

const STANDARD_SECRET = /^whsec_((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}={0,2}|[A-Za-z0-9+/]{3}=?)?)$/;

/**
 * Throws a `VerificationError` unless the request was signed lately with one of the secrets.
 * `body` is the request's body as it arrived, before any parsing.
 */
export function verify(
  body: string | Uint8Array,
  headers: RequestHeaders,
  secrets: string | string[],
  { tolerance = 300, brand = "Setline", now = new Date() }: VerifyOptions = {},
): void {
  if (typeof body !== "string" && !ArrayBuffer.isView(body)) throw new TypeError("pass the body unparsed");
  const keys = [secrets].flat().map((secret) => (secret?.trim().startsWith("whsec_") ? secret.trim() : secret));
  if (keys.length === 0 || !keys.every(Boolean)) throw new TypeError("a signing secret is missing");

  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  const named = new Map(pairs.map(([name, value]) => [name.toLowerCase(), [value].flat().join(" ").trim()]));
  // The standard signature decides when it is there, because it also covers the id.
  const claim = standard(named, "webhook", body) ?? standard(named, "svix", body) ?? branded(named, brand, body);
  if (!claim) throw new VerificationError(`there is no webhook-signature or X-${brand}-Signature header`);

  const age = /^\d+$/.test(claim.timestamp) ? now.getTime() / 1000 - Number(claim.timestamp) : Number.NaN;
  if (!(Math.abs(age) <= tolerance)) throw new VerificationError(`the timestamp is not within ${tolerance} s of now`);
  const expected = keys.map(claim.sign);
  if (!claim.signatures.some((signature) => expected.some((right) => same(signature, right)))) {
    throw new VerificationError("no signature matches the body and the secret");
  }
}

function standard(headers: Map<string, string>, prefix: string, body: string | Uint8Array): Claim | undefined {
  const [id = "", timestamp = "", signature = ""] = ["id", "timestamp", "signature"].map((word) =>
    headers.get(`${prefix}-${word}`),
  );
  if (!id && !signature) return undefined;
  const sign = (secret: string) => {
    const encoded = STANDARD_SECRET.exec(secret)?.[1];
    const key = encoded === undefined ? secret : Buffer.from(encoded, "base64");
    return `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body).digest("base64")}`;
  };
  return { timestamp, signatures: signature.split(" "), sign };
}

function branded(headers: Map<string, string>, brand: string, body: string | Uint8Array): Claim | undefined {
  const header = headers.get(`x-${brand.toLowerCase()}-signature`);
  if (!header) return undefined;
  const parts = header.split(",").map((part) => part.trim());
  const timestamp = parts.find((part) => part.startsWith("t="))?.slice(2) ?? "";
  const sign = (secret: string) =>
    `v1=${createHmac("sha256", secret).update(`${timestamp}.`).update(body).digest("hex")}`;
  return { timestamp, signatures: parts, sign };
}

function same(given: string, expected: string): boolean {
  const [left, right] = [Buffer.from(given), Buffer.from(expected)];
  return left.length === right.length && timingSafeEqual(left, right);
}
