import { unescape as unescapeQuery } from "node:querystring";
import type { KeyedHash } from "../config.ts";
import type { Callers } from "../request/callers.ts";
import { cookieValues } from "../request/cookies.ts";
import type { Fields } from "./body.ts";
import type { Endpoint } from "./endpoints.ts";

/** The names that one account goes by. */
export interface Account {
  readonly user?: string | undefined | null;
  readonly email?: string | undefined | null;
  readonly username?: string | undefined | null;
  readonly phoneNumber?: string | undefined | null;
}

export type AccountResolver = (
  request: Request,
  call: { readonly path: string; readonly body: Fields },
) => Promise<Account | undefined>;

const SIGN_IN_FIELDS = ["email", "username", "phoneNumber"] as const;
const ACCOUNT_COOKIE = /[.-](session_token|two_factor)$/;
/** Charged when a look-up throws, so that breaking the look-up buys no extra guesses. */
const UNRESOLVED = "unresolved";

/** Finds the account that a credential request will act on, as keyed hashes of its names. */
export class Accounts {
  resolver: AccountResolver | undefined;
  readonly #hash: KeyedHash;
  readonly #callers: Callers;

  constructor(hash: KeyedHash, callers: Callers) {
    this.#hash = hash;
    this.#callers = callers;
  }

  /** A number is the wait until this address may look up again. Going on without would skip the account's limit. */
  async find(
    request: Request,
    address: string,
    endpoint: Endpoint,
    body: Fields,
  ): Promise<string[] | number> {
    if (endpoint.field) return this.#named(endpoint, body[endpoint.field]);
    if (!endpoint.lookUp) return [];
    const { resolver } = this;
    const resolve = resolver && (() => resolver(request, { path: endpoint.path, body }));
    if (endpoint.lookUp === "token") {
      const lookup = resolve && (await this.#callers.lookUp(address, undefined, resolve));
      return lookup?.found ? this.signInNames(lookup.found) : [];
    }
    const lookup = resolve
      ? await this.#callers.lookUp(address, this.#callers.credentialOf(request), resolve)
      : await this.#callers.identify(request, address);
    if (lookup.waitMs) return lookup.waitMs;
    if (lookup.threw) return [UNRESOLVED];
    const user = lookup.found && "user" in lookup.found ? lookup.found.user : undefined;
    if (user) return [this.#hash("user", String(user))];
    return resolve ? [] : this.#fromCookies(request);
  }

  signInNames(account: Account): string[] {
    return SIGN_IN_FIELDS.flatMap((field) => this.#name(field, account[field]));
  }

  #named({ field = "", custom }: Endpoint, value: unknown): string[] {
    if (!custom) return this.#name(field, value);
    if (value === undefined || value === null) return [];
    // Better Auth refuses a name that is not a string, but an app's own handler may coerce it.
    const parts = [value].flat(Infinity);
    if (parts.some((part) => typeof part === "object")) return [UNRESOLVED];
    // Named apart, because without Better Auth a catch-all page may answer 200 at its sign-in path.
    return this.#name(`own.${field}`, parts.join());
  }

  /** Better Auth lower-cases and nothing else: `a+1@` and `a+2@` are separate accounts. */
  #name(field: string, value: unknown): string[] {
    if (typeof value !== "string") return [];
    return [this.#hash(`account.${field === "newEmail" ? "email" : field}`, value.trim().toLowerCase())];
  }

  /** Only the token counts: the signature after it has more than one valid spelling. */
  #fromCookies(request: Request): string[] {
    const tokens = cookieValues(request, (name) => ACCOUNT_COOKIE.test(name)).map(
      (value) => unescapeCookie(value).split(".", 1)[0] as string,
    );
    const distinct = [...new Set(tokens)];
    return distinct.length > 2 ? [UNRESOLVED] : distinct.map((token) => this.#hash("cookie", token));
  }
}

function unescapeCookie(value: string): string {
  return unescapeQuery(value.replace(/^"|"$/g, ""));
}
