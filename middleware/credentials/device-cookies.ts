import { randomBytes } from "node:crypto";
import type { KeyedHash } from "../config.ts";
import { sameBytes } from "../request/client-address.ts";
import { cookieValues } from "../request/cookies.ts";
import { COOKIE_LIFETIME_SECONDS, type Revocations } from "../store/revocations.ts";

const NAME = "firsthop_device";
/** Browsers let neither a sibling subdomain nor plain HTTP overwrite a cookie with this prefix. */
const SECURE_NAME = `__Host-${NAME}`;
const ACCOUNTS_PER_BROWSER = 8;
/** Version, device id, expiry in base-36 seconds, signature. The account is signed but not included. */
const TOKEN = /^v1\.([\w-]{16})\.([0-9a-z]{1,10})\.([\w-]{22})$/;

/** OWASP's device cookies: proof that this browser has signed in to an account before. */
export class DeviceCookies {
  readonly revocations: Revocations;
  readonly #hash: KeyedHash;
  readonly #now: () => number;
  readonly #alwaysSecure: boolean;

  constructor(hash: KeyedHash, now: () => number, alwaysSecure: boolean, revocations: Revocations) {
    this.revocations = revocations;
    this.#hash = hash;
    this.#now = now;
    this.#alwaysSecure = alwaysSecure;
  }

  /** Whether the request has a cookie for the account, which may have been revoked. */
  claims(request: Request, account: string): boolean {
    return this.#tokens(request).some((token) => this.#verify(token, account));
  }

  /** This and `issue` go by the revocations that have been loaded. */
  deviceOf(request: Request, account: string): string | undefined {
    const cutOff = this.revocations.cutOffOf(account);
    return this.#tokens(request)
      .map((token) => this.#verify(token, account, cutOff))
      .find(Boolean);
  }

  /** A known device keeps its id, or each sign-in would mint a fresh budget. */
  issue(
    request: Request,
    accounts: readonly string[],
    newDevice = randomBytes(12).toString("base64url"),
  ): string {
    const inAYear = Math.floor(this.#now() / 1000) + COOKIE_LIFETIME_SECONDS;
    const fresh = accounts.map((account) => {
      const expires = Math.max(inAYear, this.revocations.cutOffOf(account) + 1).toString(36);
      const device = this.deviceOf(request, account) ?? newDevice;
      return `v1.${device}.${expires}.${this.#sign(account, device, expires)}`;
    });
    const others = this.#tokens(request).filter(
      (token) => !accounts.some((account) => this.#verify(token, account)),
    );
    const value = [...fresh, ...others].slice(0, ACCOUNTS_PER_BROWSER).join("~");
    const attributes = `Max-Age=${COOKIE_LIFETIME_SECONDS}; Path=/; HttpOnly; SameSite=Lax`;
    const secure = this.#alwaysSecure || request.url.startsWith("https:");
    return secure ? `${SECURE_NAME}=${value}; ${attributes}; Secure` : `${NAME}=${value}; ${attributes}`;
  }

  /** A session from before the last change of password may be a thief's. */
  wasRevokedSince(time: Date, account: string): boolean {
    return this.revocations.cutOffOf(account) > time.getTime() / 1000 + COOKIE_LIFETIME_SECONDS;
  }

  /** One session is one device, or dropping the cookie would mint a fresh budget of guesses each time. */
  deviceOfSession(id: string): string {
    return this.#hash("session-device", id).slice(0, 16);
  }

  #tokens(request: Request): string[] {
    const values = [SECURE_NAME, NAME].flatMap((wanted) => cookieValues(request, (name) => name === wanted));
    const tokens = values.flatMap((value) => value.split("~")).filter((token) => TOKEN.test(token));
    return tokens.slice(0, 2 * ACCOUNTS_PER_BROWSER);
  }

  #verify(token: string, account: string, cutOff = 0): string | undefined {
    const [, device = "", expires = "", signature = ""] = TOKEN.exec(token) ?? [];
    const genuine = sameBytes(Buffer.from(this.#sign(account, device, expires)), Buffer.from(signature));
    return genuine && Number.parseInt(expires, 36) > Math.max(cutOff, this.#now() / 1000)
      ? device
      : undefined;
  }

  #sign(account: string, device: string, expires: string): string {
    return this.#hash("device", `${account}.${device}.${expires}`);
  }
}
