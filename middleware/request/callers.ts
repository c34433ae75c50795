import { hash } from "node:crypto";
import type { Reporter } from "../events.ts";
import type { Identity, LimiterOptions } from "../options.ts";
import { addChecks, type Meter } from "../store/meter.ts";
import type { MemoryStore } from "../store/process/memory.ts";
import { Recent } from "../store/recent.ts";

/** Credentials remembered as verified. */
const REMEMBERED = 10_000;
/** A credential that keeps failing, as a revoked key in a cron job does, costs its address one look-up in this time. */
const FAILURE_CHARGED_FOR_MS = 60_000;
/** Meanwhile it is looked up at most this often. */
const RETRY_AFTER_MS = 1000;

export interface Client {
  /** What its address is counted under. */
  readonly ip: string;
  /** It is on the allow list. */
  readonly isExempt: boolean;
}

export interface Lookup<T> {
  readonly found?: T | undefined;
  readonly threw?: boolean;
  /** The look-up was not made: the address has used up its budget for this long. */
  readonly waitMs?: number;
}

interface Failure {
  readonly chargedAt: number;
  triedAt: number;
  readonly lookup: Lookup<never>;
}

interface InFlight {
  count: number;
  readonly queue: (() => void)[];
}

/** Runs the app's look-ups, so that invented keys and cookies cannot buy unbounded database work. */
export class Callers {
  readonly credentialOf: (request: Request) => string | undefined;
  readonly #identify: LimiterOptions["identify"];
  readonly #meters: readonly Meter[];
  readonly #failures: MemoryStore;
  readonly #report: Reporter;
  readonly #inFlight = new Map<string, InFlight>();
  readonly #verified = new Recent<true>(REMEMBERED);
  /** By credential and address. */
  readonly #failed = new Recent<Failure>(REMEMBERED);
  readonly #now: () => number;

  constructor(
    options: LimiterOptions,
    meters: readonly Meter[],
    failures: MemoryStore,
    now: () => number,
    report: Reporter,
  ) {
    this.#now = now;
    const { credentialOf = usualCredentials } = options;
    this.credentialOf = (request) => credentialOf(request) || undefined;
    this.#identify = options.identify;
    this.#meters = meters;
    this.#failures = failures;
    this.#report = report;
  }

  get canIdentify(): boolean {
    return this.#identify !== undefined;
  }

  /** Stands for the request's credential, if it has one, without keeping it. */
  fingerprintOf(request: Request): string | undefined {
    return fingerprint(this.credentialOf(request));
  }

  /** The same only for requests from one address with all the same credentials. */
  senderOf(request: Request, { ip }: Client): string {
    return `${fingerprint(`${usualCredentials(request)}\n${this.credentialOf(request)}`)}${ip}`;
  }

  identify(request: Request, client: Client, print = this.fingerprintOf(request)): Promise<Lookup<Identity>> {
    const identify = this.#identify;
    const attempt = () => this.#attempt(() => identify?.(request), ifNamed);
    if (!identify || !print) return attempt();
    const sender = print + client.ip;
    const failure = this.#recentFailure(sender);
    if (!failure) return this.#withinBudget(client, print, attempt, sender);
    if (this.#now() - failure.triedAt < RETRY_AFTER_MS) return Promise.resolve(failure.lookup);
    failure.triedAt = this.#now();
    return attempt().then((lookup) => this.#noted(lookup, client, print, sender));
  }

  lookUp<T>(
    client: Client,
    credential: string | undefined,
    find: () => Promise<T | undefined>,
  ): Promise<Lookup<T>> {
    return this.#withinBudget(client, fingerprint(credential), () => this.#attempt(find, (found) => found));
  }

  /** A credential that verified before skips the budget, so a stranger behind the same NAT cannot demote its owner. */
  async #withinBudget<T>(
    client: Client,
    print: string | undefined,
    attempt: () => Promise<Lookup<T>>,
    sender?: string,
  ): Promise<Lookup<T>> {
    const { ip: address, isExempt } = client;
    if (isExempt) return attempt();
    const trusted = print && this.#verified.get(print);
    const waitMs = trusted ? 0 : await this.#enter(address);
    if (waitMs > 0) return { waitMs };
    const lookup = this.#noted(await attempt(), client, print, sender);
    if (!trusted) this.#leave(address);
    return lookup;
  }

  /** With no `sender`, every failure is charged. */
  #noted<T>(lookup: Lookup<T>, { ip }: Client, print: string | undefined, sender?: string): Lookup<T> {
    if (lookup.found) {
      if (print) this.#verified.set(print, true);
      if (sender) this.#failed.delete(sender);
      return lookup;
    }
    if (print) this.#verified.delete(print);
    if (sender && this.#recentFailure(sender)) return lookup;
    const now = this.#now();
    if (sender) this.#failed.set(sender, { chargedAt: now, triedAt: now, lookup: { threw: lookup.threw } });
    this.#failures.decide(addChecks([], this.#meters, ip));
    return lookup;
  }

  #recentFailure(sender: string): Failure | undefined {
    const failure = this.#failed.get(sender);
    return failure && this.#now() - failure.chargedAt < FAILURE_CHARGED_FOR_MS ? failure : undefined;
  }

  async #attempt<Answer, T>(
    find: () => Answer,
    accept: (answer: Awaited<Answer>) => T | undefined,
  ): Promise<Lookup<T>> {
    try {
      return { found: accept(await find()) };
    } catch (error) {
      this.#report({ type: "lookup-error", error: error instanceof Error ? error.name : typeof error });
      return { threw: true };
    }
  }

  /** Look-ups in flight may all fail, so no more run at once than the budget has left. The rest queue. */
  async #enter(address: string): Promise<number> {
    const checks = addChecks([], this.#meters, address);
    for (;;) {
      const { left, waitMs: waits } = this.#failures.peek(checks);
      const room = Math.max(0, Math.min(...left));
      const waitMs = Math.max(...waits.filter((_, index) => (left[index] as number) < 0));
      const shadow = this.#meters[0]?.shadow;
      if (room === 0) {
        const type = shadow ? "shadow-refused" : "refused";
        this.#report({ type, rule: "failedLookups", key: address, retryAfter: Math.ceil(waitMs / 1000) });
        if (!shadow) return waitMs;
      }
      const inFlight = this.#inFlight.get(address) ?? { count: 0, queue: [] };
      this.#inFlight.set(address, inFlight);
      if (shadow || inFlight.count < room) {
        inFlight.count += 1;
        return 0;
      }
      await new Promise<void>((resolve) => inFlight.queue.push(resolve));
    }
  }

  #leave(address: string): void {
    const inFlight = this.#inFlight.get(address) as InFlight;
    inFlight.count -= 1;
    if (inFlight.count === 0) this.#inFlight.delete(address);
    for (const wake of inFlight.queue.splice(0, inFlight.count === 0 ? Infinity : 1)) wake();
  }
}

function ifNamed(identity: Identity | undefined | null): Identity | undefined {
  if (!identity) return undefined;
  return ("apiKey" in identity && identity.apiKey) || ("user" in identity && identity.user)
    ? identity
    : undefined;
}

function fingerprint(credential: string | undefined): string | undefined {
  return credential ? hash("sha256", credential, "base64url") : undefined;
}

function usualCredentials({ headers }: Request): string {
  return ["authorization", "x-api-key", "cookie"]
    .map((name) => headers.get(name) ?? "")
    .join("\n")
    .trim();
}
