import type { Rules } from "../rules.ts";
import { addChecks, type Check, type Meter, type Store } from "../store/meter.ts";
import type { Account, Accounts } from "./accounts.ts";
import type { DeviceCookies } from "./device-cookies.ts";
import type { Endpoint } from "./endpoints.ts";

export interface Outcome {
  readonly status: number;
  /** Vouches that the caller has just proved to own this account, whatever the status. */
  readonly account?: Account | undefined;
}

/** The cookie is known at once, because Node's `writeHead` cannot wait. `recorded` never rejects. */
export type Settle = (outcome: Outcome) => { readonly cookie?: string; readonly recorded?: unknown };

/** What an attempt on an account is charged, and what its outcome changes. */
export class Attempts {
  readonly #rules: Rules;
  readonly #store: Store;
  readonly #devices: DeviceCookies;
  readonly #accounts: Accounts;

  constructor(rules: Rules, store: Store, devices: DeviceCookies, accounts: Accounts) {
    this.#rules = rules;
    this.#store = store;
    this.#devices = devices;
    this.#accounts = accounts;
  }

  /** Adds the account's checks. A known device is charged in place of the account, so strangers cannot touch it. */
  begin(checks: Check[], request: Request, endpoint: Endpoint, names: readonly string[]): Settle {
    const { lockout } = this.#rules;
    let lockKey: string | undefined;
    for (const name of endpoint.budget ? names : []) {
      const device = endpoint.field && this.#devices.deviceOf(request, name);
      // The account comes first, so that a reset can find its devices.
      const subject = device ? `${name}.${device}` : name;
      addChecks(checks, this.#budget(endpoint, Boolean(device)), subject);
      if (!endpoint.locks) continue;
      lockKey = lockout.lock.prefix + subject;
      checks.push({ meter: lockout.lock, key: lockKey });
    }

    let settled = false;
    return ({ status, account: vouched }) => {
      if (settled) return {};
      settled = true;
      const succeeded = vouched !== undefined || (endpoint.proves && status >= 200 && status < 300);
      const meter = succeeded ? lockout.success : isFailure(status) ? lockout.failure : undefined;
      const recorded = meter && lockKey && this.#store.decide([{ meter, key: lockKey }]);
      return {
        recorded,
        cookie: this.cookieFor(request, succeeded && endpoint.proves ? names : [], vouched),
      };
    };
  }

  cookieFor(request: Request, names: readonly string[], account: Account | undefined): string | undefined {
    const proved = new Set([...names, ...(account ? this.#accounts.signInNames(account) : [])]);
    return proved.size > 0 ? this.#devices.issue(request, [...proved]) : undefined;
  }

  #budget({ lookUp, budget }: Endpoint, onKnownDevice: boolean): readonly Meter[] {
    const { account } = this.#rules;
    if (lookUp) return account.session;
    if (budget === "recovery") return onKnownDevice ? account.recoveryDevice : account.recovery;
    return onKnownDevice ? account.signInDevice : account.signIn;
  }
}

/** 403 is the answer to a foreign origin or an unverified email, neither of which is a wrong guess. */
function isFailure(status: number): boolean {
  return status >= 400 && status < 500 && status !== 403 && status !== 429;
}
