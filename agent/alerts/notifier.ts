/** Keeps the episodes and the messages that have yet to be delivered, across restarts of the agent. */
import { readState, writeState } from "../backups/state.ts";
import { now } from "../clock.ts";
import { PATHS } from "../config.ts";
import { CHECKS } from "../health/checks.ts";
import { HEARTBEAT_VARIABLE, type HealthConfig, WEBHOOK_VARIABLE } from "../health/config.ts";
import { masker } from "../mask.ts";
import { beat, post, Undelivered } from "./delivery.ts";
import { advance, type Episode, type Episodes, type Round } from "./episodes.ts";
import { episodeMessage, eventMessage, type Message } from "./messages.ts";

const FILE = `${PATHS.alerts}/alerts.json`;
/** Past this many, the oldest are dropped. */
const MOST_WAITING = 100;

/** For each receiver that is set: why it did not take the last request, or null if it did. */
export type Deliveries = Partial<Record<"webhook" | "heartbeat", string | null>>;

export class Notifier {
  readonly #config: HealthConfig;
  readonly #webhook = process.env[WEBHOOK_VARIABLE];
  readonly #heartbeat = process.env[HEARTBEAT_VARIABLE];
  readonly #mask: (text: string) => string;
  readonly #deliveries: Deliveries = {};
  #episodes: Episodes;
  #outbox: Message[];
  #saved = "";
  #sending: Promise<void> | undefined;

  constructor(config: HealthConfig) {
    this.#config = config;
    this.#mask = masker(config.secretVariables.flatMap((name) => process.env[name] ?? []));
    const { episodes = {}, outbox = [] } = JSON.parse(readState(FILE) || "{}");
    this.#episodes = episodes;
    this.#outbox = outbox;
  }

  get firing(): Episode[] {
    return Object.values(this.#episodes).filter(({ state }) => state === "firing");
  }

  /** Sentences for `status`. */
  get undelivered(): string[] {
    const fix = `Mend it, and run "firsthop alerts ${this.#config.environment} test".`;
    return Object.entries(this.#deliveries).flatMap(([receiver, reason]) =>
      reason ? `The alerts' ${receiver} is failing: ${reason}. ${fix}` : [],
    );
  }

  take(round: Round): void {
    const problems = round.problems.map((problem) => ({ ...problem, text: this.#mask(problem.text) }));
    const { episodes, changed } = advance(this.#episodes, { ...round, problems });
    this.#episodes = episodes;
    this.#send(changed.filter(isPosted).map((episode) => episodeMessage(this.#config, episode)));
  }

  announce(text: string, command?: readonly string[]): void {
    this.#send([eventMessage(this.#config, this.#mask(text), now(), command)]);
  }

  /** A message that cannot be delivered stops the heartbeat too, so that somebody learns of it. */
  async beatIfWell(): Promise<void> {
    if (!this.firing.some(isPosted) && !(this.#deliveries.webhook && this.#outbox.length > 0))
      await this.#beat();
  }

  /** Sends one message and one heartbeat now. */
  async test(): Promise<Deliveries> {
    const text = "This is a test. Problems, failed deploys and rollbacks will be posted here.";
    await Promise.all([this.#post(eventMessage(this.#config, text, now())), this.#beat()]);
    return this.#deliveries;
  }

  /** Queues these, and tries again with any that are waiting. */
  #send(messages: readonly Message[]): void {
    for (const { text } of messages) console.log(text);
    if (this.#webhook) this.#outbox = [...this.#outbox, ...messages].slice(-MOST_WAITING);
    this.#save();
    this.#sending ??= this.#emptyOutbox().finally(() => {
      this.#sending = undefined;
    });
  }

  async #emptyOutbox(): Promise<void> {
    for (let [message] = this.#outbox; message; [message] = this.#outbox) {
      const failure = await this.#post(message);
      if (failure && !failure.isFinal) return;
      this.#outbox = this.#outbox.filter((each) => each !== message);
      this.#save();
    }
  }

  #post(message: Message) {
    return this.#deliver("webhook", this.#webhook, (url) => post(url, this.#config.alerts?.format, message));
  }

  #beat() {
    return this.#deliver("heartbeat", this.#heartbeat, beat);
  }

  async #deliver(
    receiver: keyof Deliveries,
    url: string | undefined,
    request: (url: string) => Promise<void>,
  ): Promise<Undelivered | undefined> {
    if (!url) return undefined;
    const failure = await request(url).then(
      () => undefined,
      (error) => (error instanceof Undelivered ? error : new Undelivered(this.#mask(error.message))),
    );
    if (failure && failure.message !== this.#deliveries[receiver])
      console.error(`Warning: the alerts' ${receiver} is failing: ${failure.message}.`);
    this.#deliveries[receiver] = failure?.message ?? null;
    return failure;
  }

  #save(): void {
    const text = JSON.stringify({ episodes: this.#episodes, outbox: this.#outbox });
    if (!this.#config.alerts || text === this.#saved) return;
    try {
      writeState(FILE, text);
      this.#saved = text;
    } catch {
      // On a full disk they live on in memory, and a later round saves them.
    }
  }
}

function isPosted({ check }: Episode): boolean {
  return !CHECKS.find(({ name }) => name === check)?.isSilent;
}
