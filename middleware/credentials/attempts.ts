import type { Client } from "../request/callers.ts";
import { tooManyRequests } from "../responses.ts";
import type { Rules } from "../rules.ts";
import type { Account, BrowserSession } from "./account.ts";
import { Attempt, type AttemptContext } from "./attempt.ts";
import { type Fields, readFields } from "./body.ts";
import type { Endpoint } from "./endpoints.ts";

export interface Arrival {
  readonly request: Request;
  readonly client: Client;
  /** Whether the limiter will be shown the response. */
  readonly isWatched: boolean;
  /** For a direct call to an endpoint, whose arguments are not the request's body. */
  readonly body?: Fields | undefined;
}

/** Works out which account and device a credential request is from, and which devices an account knows. */
export class Attempts {
  readonly #rules: Rules;
  readonly #context: AttemptContext;

  constructor(rules: Rules, context: AttemptContext) {
    this.#rules = rules;
    this.#context = context;
  }

  /** A response is a refusal. */
  async begin(endpoint: Endpoint, arrival: Arrival): Promise<Attempt | Response> {
    const { request, client } = arrival;
    const { accounts, devices } = this.#context;
    const body = arrival.body ?? (await readFields(request, endpoint));
    if (body instanceof Response) return endpoint.shadow ? this.#on([], endpoint, arrival) : body;
    const names = await accounts.find(request, client, endpoint, body);
    if (typeof names === "number") return tooManyRequests(names);
    await devices.revocations.load(
      endpoint.field ? names.filter((name) => devices.claims(request, name)) : [],
    );
    return this.#on(names, endpoint, arrival);
  }

  /** The attempt as far as it is known without a look-up. */
  guess(endpoint: Endpoint, arrival: Arrival): Attempt {
    return this.#on(this.#context.accounts.lastFound(arrival.request, arrival.client), endpoint, arrival);
  }

  /** The `Set-Cookie` value for a caller who has just proved to own this account. */
  async vouch(request: Request, account: Account): Promise<string | undefined> {
    const names = await this.load(account);
    return names.length > 0 ? this.#context.devices.issue(request, names) : undefined;
  }

  /** The `Set-Cookie` value for a signed-in browser that has no device cookie, as all are when an app adopts the limiter. */
  async recognize(request: Request, { id, createdAt, account }: BrowserSession): Promise<string | undefined> {
    const { accounts, devices } = this.#context;
    const names = accounts.signInNames(account);
    const isRevoked = () => names.some((name) => devices.wasRevokedSince(createdAt, name));
    if (names.length === 0 || names.some((name) => devices.claims(request, name)) || isRevoked())
      return undefined;
    await devices.revocations.load(names);
    return isRevoked() ? undefined : devices.issue(request, names, devices.deviceOfSession(id));
  }

  /** Reads the account's revocations, which a new cookie must outlast. Gives its names. */
  async load(account: Account): Promise<string[]> {
    const names = this.#context.accounts.signInNames(account);
    await this.#context.devices.revocations.load(names);
    return names;
  }

  /** Makes strangers of the browsers that have signed in under these names, on any route. */
  async forgetDevices({ email, username, phoneNumber }: Account): Promise<void> {
    const { accounts, devices } = this.#context;
    const account = { email, username, phoneNumber };
    const own = Object.values(account).flatMap((name) => (name ? accounts.ownNames(name) : []));
    const names = [...new Set([...accounts.signInNames(account), ...own])];
    await devices.revocations.load(names);
    await devices.revocations.revoke(names);
  }

  #on(names: readonly string[], endpoint: Endpoint, { request, isWatched }: Arrival): Attempt {
    const rules = this.#rules.credentialsOf(endpoint);
    return new Attempt(this.#context, { request, endpoint, rules, names, isWatched });
  }
}
