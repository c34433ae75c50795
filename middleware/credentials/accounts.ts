import { unescape as unescapeQuery } from "node:querystring";
import type { KeyedHash } from "../config.ts";
import type { Callers, Client, Lookup } from "../request/callers.ts";
import { cookieValues } from "../request/cookies.ts";
import { Recent } from "../store/recent.ts";
import type { Account } from "./account.ts";
import { type Fields, MAX_NESTING } from "./body.ts";
import type { Endpoint } from "./endpoints.ts";

export type AccountResolver = (
  request: Request,
  call: { readonly path: string; readonly body: Fields },
) => Promise<Account | undefined>;

/** A number is the wait until the address may look up again. Going on without would skip the account's limit. */
type Found = string[] | number;

const SIGN_IN_FIELDS = ["email", "username", "phoneNumber"] as const;
const ACCOUNT_COOKIE = /[.-](session_token|two_factor)$/;
/** Charged when a look-up throws, so that breaking the look-up buys no extra guesses. */
const UNRESOLVED = "unresolved";
const REMEMBERED = 2000;

/** Better Auth lower-cases and nothing else: `a+1@` and `a+2@` are separate accounts. */
const tidy = (name: string) => name.trim().toLowerCase();

/** Finds the account that a credential request will act on, as keyed hashes of its names. */
export class Accounts {
  resolver: AccountResolver | undefined;
  /** Gives the username that Better Auth will look for. */
  normalizeUsername = tidy;
  readonly #hash: KeyedHash;
  readonly #callers: Callers;
  readonly #ownFields: readonly string[];
  readonly #lookingUp = new Map<string, Promise<Found>>();
  readonly #lastFound = new Recent<string[]>(REMEMBERED);

  /** `ownFields` name the account on the app's own routes. */
  constructor(hash: KeyedHash, callers: Callers, ownFields: readonly string[]) {
    this.#hash = hash;
    this.#callers = callers;
    this.#ownFields = ownFields;
  }

  async find(request: Request, client: Client, endpoint: Endpoint, body: Fields): Promise<Found> {
    if (endpoint.field) return this.#named(endpoint, body[endpoint.field]);
    const { resolver } = this;
    const resolve = resolver && (() => resolver(request, { path: endpoint.path, body }));
    if (endpoint.lookUp === "cookie") return this.#findSignedIn(request, client, resolve);
    const lookup = endpoint.lookUp && resolve && (await this.#callers.lookUp(client, undefined, resolve));
    return lookup?.found ? this.signInNames(lookup.found) : [];
  }

  /** What a look-up with the same credentials last found. It may refuse a request, and never admits one. */
  lastFound(request: Request, client: Client): string[] {
    return this.#lastFound.get(this.#callers.senderOf(request, client)) ?? [];
  }

  signInNames(account: Account): string[] {
    return SIGN_IN_FIELDS.flatMap((field) => this.#name(field, account[field]));
  }

  /** The app's own routes count apart, under whichever body field they name. */
  ownNames(value: string): string[] {
    return this.#ownFields.flatMap((field) => this.#name(`own.${field}`, value));
  }

  /** Requests that arrive together with the same credentials share one look-up. */
  #findSignedIn(
    request: Request,
    client: Client,
    resolve?: () => Promise<Account | undefined>,
  ): Promise<Found> {
    const sender = this.#callers.senderOf(request, client);
    const lookUp = async (): Promise<Found> => {
      const lookup: Lookup<object> = resolve
        ? await this.#callers.lookUp(client, this.#callers.credentialOf(request), resolve)
        : await this.#callers.identify(request, client);
      if (lookup.waitMs) return lookup.waitMs;
      if (lookup.threw) return [UNRESOLVED];
      const user = lookup.found && "user" in lookup.found ? lookup.found.user : undefined;
      if (!user) return resolve ? [] : this.#fromCookies(request);
      const names = [this.#hash("user", String(user))];
      this.#lastFound.set(sender, names);
      return names;
    };
    const found = this.#lookingUp.get(sender) ?? lookUp().finally(() => this.#lookingUp.delete(sender));
    this.#lookingUp.set(sender, found);
    return found;
  }

  #named({ field = "", custom }: Endpoint, value: unknown): string[] {
    if (!custom) return this.#name(field, value);
    if (value === undefined || value === null) return [];
    // Better Auth refuses a name that is not a string, but an app's own handler may coerce it.
    const parts = [value].flat(MAX_NESTING);
    if (parts.some((part) => typeof part === "object")) return [UNRESOLVED];
    // Named apart, because without Better Auth a catch-all page may answer 200 at its sign-in path.
    return this.#name(`own.${field}`, parts.join());
  }

  #name(field: string, value: unknown): string[] {
    if (typeof value !== "string") return [];
    const name = field === "username" ? this.normalizeUsername(value) : tidy(value);
    return [this.#hash(`account.${field === "newEmail" ? "email" : field}`, name)];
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
