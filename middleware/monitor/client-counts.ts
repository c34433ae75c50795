/** Which counters belong to an address, an account or a key, and what is in them. */
import type { Budgets } from "../budgets/budgets.ts";
import type { Config } from "../config.ts";
import type { Accounts } from "../credentials/accounts.ts";
import { parseAddress } from "../request/address.ts";
import type { Route } from "../request/scope.ts";
import type { Rules } from "../rules.ts";
import type { Selection } from "../store/inspect.ts";
import type { Meter } from "../store/meter.ts";
import type { Stores } from "../store/open.ts";
import type { Budget, Subject } from "./protocol.ts";

const ACCOUNT_FIELDS = { email: "email", username: "username", phone: "phoneNumber" } as const;

interface Named extends Selection {
  readonly part?: string | undefined;
}

export class ClientCounts {
  readonly #config: Config;
  readonly #rules: Rules;
  readonly #routes: readonly Route[];
  readonly #budgets: Budgets;
  readonly #accounts: Accounts;
  readonly #stores: Stores;

  constructor(
    config: Config,
    { routes, budgets }: { routes: readonly Route[]; budgets: Budgets },
    { rules, accounts }: { rules: Rules; accounts: Accounts },
    stores: Stores,
  ) {
    this.#config = config;
    this.#rules = rules;
    this.#routes = routes;
    this.#budgets = budgets;
    this.#accounts = accounts;
    this.#stores = stores;
  }

  async usage(subject: Subject): Promise<{ budgets: Budget[]; complete: boolean }> {
    const selections = this.#select(subject);
    const { usage, shared } = await this.#stores.usage(selections);
    const budgets = usage.flatMap(({ meter, subject: counted, used, waitMs }) => {
      if (used === 0 && waitMs === 0) return [];
      const selection = selections.find((each) => each.meter === meter && counted.startsWith(each.subject));
      const onDevice = selection !== undefined && selection.subject !== counted;
      const part = [selection?.part, onDevice && "known device"].filter(Boolean).join(", ") || undefined;
      const { rule, prefix, limit, shadow } = meter;
      const windowMs = meter.kind === "slots" ? 0 : meter.windowMs;
      return [{ rule, part, key: prefix + counted, used, limit, windowMs, waitMs, shadow }];
    });
    return { budgets, complete: shared || !this.#stores.client };
  }

  /** Gives the usage as it was. */
  async reset(subject: Subject): Promise<{ budgets: Budget[]; complete: boolean }> {
    const { budgets } = await this.usage(subject);
    const { shared } = await this.#stores.reset(this.#select(subject));
    return { budgets, complete: shared || !this.#stores.client };
  }

  /** A budget's subject is whatever text the app gave, so every kind of client may have one. */
  #select(client: Subject): Named[] {
    const subject = this.#rules.users.of(client.value);
    const ofBudgets = [...this.#budgets.declared.values()].flatMap(({ meters, plans }) => [
      ...select(meters, subject),
      ...[...plans].flatMap(([plan, onPlan]) => select(onPlan, subject, `if on plan ${plan}`)),
    ]);
    return [...this.#ofRules(client), ...ofBudgets.map((selection) => ({ ...selection, withSubkeys: true }))];
  }

  #ofRules({ kind, value }: Subject): Named[] {
    if (kind === "org") return this.#ofOrg(value);
    if (kind === "ip") return this.#ofAddress(parseAddress(value)?.subject ?? value);
    if (kind === "user") return this.#ofUser(value);
    if (kind === "key") return this.#ofKey(value);
    return this.#ofAccount(ACCOUNT_FIELDS[kind], value);
  }

  #ofAddress(address: string): Named[] {
    const { credentials, usernameChecks, invitations, failedLookups } = this.#rules;
    const builtIn = [...credentials.credentialIp, ...credentials.mailIp, ...usernameChecks, ...invitations];
    const general = this.#rules.caller(undefined, address).meters;
    const ownRules = this.#routes.flatMap(({ meters }) => meters);
    return select([...builtIn, ...general, ...failedLookups, ...ownRules], address);
  }

  #ofUser(user: string): Named[] {
    const { subject, meters } = this.#rules.caller({ user }, "");
    return [
      ...select([...meters, ...this.#othersByCaller()], subject),
      ...select(this.#rules.credentials.account.session, subject, "signed in"),
    ];
  }

  #ofOrg(org: string): Named[] {
    const ownRules = this.#routes.flatMap(({ by, meters }) => (by === "org" ? meters : []));
    return select([...this.#rules.writeOrg, ...ownRules], this.#rules.orgs.of(org));
  }

  /** Only `identify` knows a key's plan, so the key is measured against each. */
  #ofKey(apiKey: string): Named[] {
    const { subject, meters } = this.#rules.caller({ apiKey }, "");
    return [
      ...select([...meters, ...this.#othersByCaller()], subject),
      ...Object.keys(this.#config.limits.plans).flatMap((plan) =>
        select(this.#rules.caller({ apiKey, plan }, "").meters, subject, `if on plan ${plan}`),
      ),
    ];
  }

  #ofAccount(field: string, value: string): Named[] {
    const { account, lockout } = this.#rules.credentials;
    const names = [...this.#accounts.signInNames({ [field]: value }), ...this.#accounts.ownNames(value)];
    return names.flatMap((name) => [
      ...select(account.signIn, name, "sign-in"),
      ...select(account.recovery, name, "recovery"),
      ...select(account.invitation, name, "invitations"),
      ...[
        ...select(account.signInDevice, name, "sign-in"),
        ...select(account.recoveryDevice, name, "recovery"),
        ...select([lockout], name),
      ].map((selection) => ({ ...selection, withSubkeys: true })),
    ]);
  }

  #othersByCaller(): Meter[] {
    return [
      ...this.#rules.invitations,
      ...this.#routes.flatMap(({ by, meters }) => (by === "ip" ? [] : meters)),
    ];
  }
}

function select(meters: readonly Meter[], subject: string, part?: string): Named[] {
  return meters.map((meter) => ({ meter, subject, part }));
}
