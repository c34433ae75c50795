import type { Redis } from "ioredis";
import { type Address, AddressList } from "../request/address.ts";
import { type BlockEvent, eventChannel } from "./block-events.ts";
import { withDeadline } from "./health.ts";
import { LUA } from "./lua/sources.gen.ts";
import { KEY_PREFIX } from "./meter.ts";
import { WRITING } from "./scripts.ts";

export const BANS_KEY = `${KEY_PREFIX}bans`;
export const MOST_BANS = 1000;
const REPLY_WITHIN_MS = 1000;
const SAVE = `${WRITING}\n${LUA.bans}`;

export interface Ban {
  /** As `bannedRange` spells it. */
  readonly range: string;
  /** Epoch milliseconds. Of two words on one range, the later stands. */
  readonly since: number;
  readonly until: number;
  readonly reason?: string | undefined;
  /** A lifted ban is kept until it would have ended, or a replica that missed the event would bring it back. */
  readonly isLifted?: boolean;
}

/** Banned ranges. Every process has them all in memory, and Valkey passes them on to the others and to new ones. */
export class Bans {
  readonly #bans = new Map<string, Ban>();
  readonly #client: Redis | undefined;
  readonly #now: () => number;
  #list = new AddressList([]);
  #listHoldsUntil = Infinity;

  constructor(client: Redis | undefined, now: () => number) {
    this.#client = client;
    this.#now = now;
  }

  get isEmpty(): boolean {
    return this.#list.isEmpty;
  }

  includes(address: Address | undefined): boolean {
    if (this.#list.isEmpty) return false;
    if (this.#now() >= this.#listHoldsUntil) this.#rebuild();
    return this.#list.includes(address);
  }

  inForce(): Ban[] {
    return [...this.#bans.values()].filter(({ isLifted, until }) => !isLifted && until > this.#now());
  }

  /** Holds in this process at once, if there is room for it. */
  add(range: string, forMs: number, reason?: string): void {
    const others = this.inForce().filter((ban) => ban.range !== range);
    if (others.length < MOST_BANS) this.#say({ range, until: this.#now() + forMs, reason });
  }

  lift(range: string): void {
    const ban = this.#bans.get(range);
    if (ban && !ban.isLifted) this.#say({ range, until: ban.until, isLifted: true });
  }

  /** Learns what Valkey knows, and tells it what it lacks. False if it could not be reached. */
  readonly sync = (): Promise<boolean> =>
    this.#client?.status === "ready"
      ? withDeadline(this.#exchange(this.#client), REPLY_WITHIN_MS).then(
          () => true,
          () => false,
        )
      : Promise.resolve(false);

  async #exchange(client: Redis): Promise<void> {
    const stored = new Map((await client.hvals(BANS_KEY)).flatMap(parsed).map((ban) => [ban.range, ban]));
    for (const ban of stored.values()) if (isLater(ban, this.#bans)) this.#bans.set(ban.range, ban);
    this.#rebuild();
    const unsaved = [...this.#bans.values()]
      .filter((ban) => isLater(ban, stored))
      .map((ban) => JSON.stringify(ban));
    if (unsaved.length === 0) return;
    const event: BlockEvent = [(client.options.keyPrefix ?? "") + BANS_KEY, 0, 0];
    await client.eval(
      SAVE,
      1,
      BANS_KEY,
      this.#now(),
      eventChannel(client),
      JSON.stringify([event]),
      ...unsaved,
    );
  }

  #say(word: Omit<Ban, "since">): void {
    const since = Math.max(this.#now(), (this.#bans.get(word.range)?.since ?? 0) + 1);
    this.#bans.set(word.range, { since, ...word });
    this.#rebuild();
  }

  #rebuild(): void {
    for (const { range, until } of this.#bans.values()) if (until <= this.#now()) this.#bans.delete(range);
    const inForce = this.inForce();
    this.#list = new AddressList(inForce.map(({ range }) => range));
    this.#listHoldsUntil = Math.min(...inForce.map(({ until }) => until));
  }
}

function isLater({ range, since }: Ban, known: ReadonlyMap<string, Ban>): boolean {
  return since > (known.get(range)?.since ?? 0);
}

/** The app shares this Valkey, so the hash may hold anything. */
function parsed(text: string): Ban[] {
  try {
    const ban = JSON.parse(text);
    return typeof ban.range === "string" && ban.since > 0 && ban.until > 0 ? [ban] : [];
  } catch {
    return [];
  }
}
