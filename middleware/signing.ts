/** What is derived from `RATE_LIMIT_SECRET`. The command line uses this too, to prove that it knows the secret. */
import { createHmac, createSecretKey, randomBytes, timingSafeEqual } from "node:crypto";

/** How far a token's time may be from the limiter's, either way, since the two clocks differ. */
export const TOKEN_LEEWAY_MS = 300_000;
/** Version, time of issue in base-36 seconds, id, signature. */
const TOKEN = /^v1\.([0-9a-z]{1,10})\.([\w-]{16})\.([\w-]{22})$/;

/** 132 bits of an HMAC, as base64url. `purpose` keeps one use of the secret from standing in for another. */
export type KeyedHash = (purpose: string, text: string) => string;

/** A probe's token crosses the internet, so it must not open the operator's endpoint. */
export type TokenPurpose = "probe" | "operator";

export function keyedHash(secret: string): KeyedHash {
  const key = createSecretKey(secret, "utf8");
  return (purpose, text) =>
    createHmac("sha256", key).update(`${purpose}\0${text}`).digest("base64url").slice(0, 22);
}

export function issueToken(hash: KeyedHash, purpose: TokenPurpose, now: number): string {
  const claim = `${Math.floor(now / 1000).toString(36)}.${randomBytes(12).toString("base64url")}`;
  return `v1.${claim}.${hash(`token.${purpose}`, claim)}`;
}

/** The token's id, if it is genuine and recent. */
export function readToken(
  hash: KeyedHash,
  purpose: TokenPurpose,
  token: string,
  now: number,
): string | undefined {
  const [, issued, id, signature] = TOKEN.exec(token) ?? [];
  if (!issued || !signature) return undefined;
  if (Math.abs(now - Number.parseInt(issued, 36) * 1000) > TOKEN_LEEWAY_MS) return undefined;
  const expected = hash(`token.${purpose}`, `${issued}.${id}`);
  return timingSafeEqual(Buffer.from(expected), Buffer.from(signature)) ? id : undefined;
}
