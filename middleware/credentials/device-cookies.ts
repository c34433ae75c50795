import { randomBytes } from "node:crypto";
import type { KeyedHash } from "../config.ts";
import { sameBytes } from "../request/client-address.ts";
import { cookieValues } from "../request/cookies.ts";

const NAME = "firsthop_device";
/** Browsers let neither a sibling subdomain nor plain HTTP overwrite a cookie with this prefix. */
const SECURE_NAME = `__Host-${NAME}`;
const LIFETIME_SECONDS = 365 * 86_400;
const ACCOUNTS_PER_BROWSER = 8;
/** Version, device id, expiry in base-36 seconds, signature. The account is signed but not included. */
const TOKEN = /^v1\.([\w-]{16})\.([0-9a-z]{1,10})\.([\w-]{22})$/;

/** OWASP's device cookies: proof that this browser has signed in to an account before. */
export class DeviceCookies {
  readonly #hash: KeyedHash;
  readonly #now: () => number;
  readonly #alwaysSecure: boolean;

  constructor(hash: KeyedHash, now: () => number, alwaysSecure: boolean) {
    this.#hash = hash;
    this.#now = now;
    this.#alwaysSecure = alwaysSecure;
  }

  deviceOf(request: Request, account: string): string | undefined {
    return this.#tokens(request)
      .map((token) => this.#verify(token, account))
      .find(Boolean);
  }

  /** A known device keeps its id, or each sign-in would mint a fresh budget. */
  issue(request: Request, accounts: readonly string[]): string {
    const expires = (Math.floor(this.#now() / 1000) + LIFETIME_SECONDS).toString(36);
    const fresh = accounts.map((account) => {
      const device = this.deviceOf(request, account) ?? randomBytes(12).toString("base64url");
      return `v1.${device}.${expires}.${this.#sign(account, device, expires)}`;
    });
    const others = this.#tokens(request).filter(
      (token) => !accounts.some((account) => this.#verify(token, account)),
    );
    const value = [...fresh, ...others].slice(0, ACCOUNTS_PER_BROWSER).join("~");
    const attributes = `Max-Age=${LIFETIME_SECONDS}; Path=/; HttpOnly; SameSite=Lax`;
    const secure = this.#alwaysSecure || request.url.startsWith("https:");
    return secure ? `${SECURE_NAME}=${value}; ${attributes}; Secure` : `${NAME}=${value}; ${attributes}`;
  }

  #tokens(request: Request): string[] {
    const values = [SECURE_NAME, NAME].flatMap((wanted) => cookieValues(request, (name) => name === wanted));
    const tokens = values.flatMap((value) => value.split("~")).filter((token) => TOKEN.test(token));
    return tokens.slice(0, 2 * ACCOUNTS_PER_BROWSER);
  }

  #verify(token: string, account: string): string | undefined {
    const [, device = "", expires = "", signature = ""] = TOKEN.exec(token) ?? [];
    const genuine = sameBytes(Buffer.from(this.#sign(account, device, expires)), Buffer.from(signature));
    return genuine && Number.parseInt(expires, 36) * 1000 > this.#now() ? device : undefined;
  }

  #sign(account: string, device: string, expires: string): string {
    return this.#hash("device", `${account}.${device}.${expires}`);
  }
}
