import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { BetterAuthPlugin } from "better-auth";
import type { AuthContext } from "./types.ts";
import { getCurrentAdapter } from "./version.ts";

/** How long a session read from the database may be served from Valkey. */
export const COPY_LIFETIME_MS = 5 * 60_000;
/** Covers the time from a record to its change's commit, and the difference between replicas' clocks. */
const MARGIN_MS = 60_000;
const KEEP_MS = COPY_LIFETIME_MS + 2 * MARGIN_MS;
const POLL_AFTER_MS = 500;
/** A replica that has not read the log for this long may have missed a sign-out. */
const TRUST_FOR_MS = 1_000;
const POLL_WAIT_MS = 100;
/** Past this many records within the margin, following them costs more than asking the database each time. */
const MAX_RECORDS = 2_000;

const MODEL = "sessionChange";

export const changeLogSchema = {
  [MODEL]: {
    fields: {
      subject: { type: "string", required: true },
      createdAt: { type: "date", required: true, index: true },
    },
  },
} satisfies BetterAuthPlugin["schema"];

interface Change {
  subject: string;
  createdAt: Date;
}

export function subject(kind: "token" | "user" | "email", value: string): string {
  return createHash("sha256").update(`${kind}:${value}`).digest("base64url");
}

/**
 * The durable record of which sessions and users were about to change, and this replica's view of it.
 * It is read only while sessions are being looked up, so an idle process makes no queries.
 */
export class ChangeLog {
  readonly #database: AuthContext["adapter"];
  readonly #changedAt = new Map<string, number>();
  /** Copies older than this may have been overtaken by records that this replica never read. */
  #followingSince = Date.now();
  #readUpTo = Date.now();
  // Monotonic times: setting the clock back must not make an old view look current.
  #currentAsOf = Number.NEGATIVE_INFINITY;
  #nextPoll = 0;
  #nextPrune = 0;
  #poll: Promise<void> | undefined;

  constructor(database: AuthContext["adapter"]) {
    this.#database = database;
  }

  /** Call before the change, and make the change only if this succeeds. */
  async record(name: string): Promise<void> {
    const change: Change = { subject: name, createdAt: new Date() };
    // Inside a transaction, waiting for a second connection could exhaust the pool.
    const database = await getCurrentAdapter(this.#database);
    await database.create({ model: MODEL, data: change });
    this.#note(change);
    this.#prune();
  }

  /** A database that is down, or that has no tables at all, is plain to see without this. */
  async isMissing(): Promise<boolean> {
    const canRead = (model: string) =>
      this.#database.findMany({ model, limit: 1 }).then(
        () => true,
        () => false,
      );
    return (await canRead("session")) && !(await canRead(MODEL));
  }

  has(name: string): boolean {
    return this.#changedAt.has(name);
  }

  /** Brings the view up to date if it is due. Waits only when it is too old to use, and then briefly. */
  async follow(): Promise<void> {
    if (!this.#poll && performance.now() >= this.#nextPoll) {
      this.#poll = this.#read()
        // The view goes stale, look-ups go to the database, and they report its failure.
        .catch(() => {})
        .finally(() => {
          this.#poll = undefined;
        });
      if (!this.#isCurrent())
        await Promise.race([this.#poll, sleep(POLL_WAIT_MS, undefined, { ref: false })]);
    }
  }

  /** Whether what was read from the database at `readAt` is known to be still true. */
  vouchesFor(subjects: string[], readAt: number): boolean {
    return (
      this.#isCurrent() &&
      readAt >= Math.max(this.#followingSince, Date.now() - COPY_LIFETIME_MS) &&
      subjects.every((name) => (this.#changedAt.get(name) ?? 0) + MARGIN_MS < readAt)
    );
  }

  #isCurrent(): boolean {
    return performance.now() - this.#currentAsOf < TRUST_FOR_MS;
  }

  async #read(): Promise<void> {
    const [started, startedAt] = [performance.now(), Date.now()];
    this.#nextPoll = started + POLL_AFTER_MS;
    const since = new Date(Math.max(this.#readUpTo - MARGIN_MS, startedAt - KEEP_MS));
    const changes = await this.#database.findMany<Change>({
      model: MODEL,
      where: [{ field: "createdAt", operator: "gte", value: since }],
      limit: MAX_RECORDS,
    });
    this.#readUpTo = startedAt;
    if (changes.length === MAX_RECORDS) {
      this.#followingSince = startedAt;
      this.#currentAsOf = Number.NEGATIVE_INFINITY;
      this.#nextPoll = started + 10 * POLL_AFTER_MS;
      return;
    }
    for (const change of changes) this.#note(change);
    this.#currentAsOf = started;
    this.#prune();
  }

  #note({ subject: name, createdAt }: Change): void {
    this.#changedAt.set(name, Math.max(createdAt.getTime(), this.#changedAt.get(name) ?? 0));
  }

  /** A record is needed only while a copy from before it could still be served. */
  #prune(): void {
    if (performance.now() < this.#nextPrune) return;
    this.#nextPrune = performance.now() + MARGIN_MS;
    const cutoff = Date.now() - KEEP_MS;
    for (const [name, at] of this.#changedAt) if (at < cutoff) this.#changedAt.delete(name);
    this.#database
      .deleteMany({ model: MODEL, where: [{ field: "createdAt", operator: "lt", value: new Date(cutoff) }] })
      .catch(() => {});
  }
}
