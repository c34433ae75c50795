/** Work that is tried again and again, one try at a time. */
export class RepeatedTask {
  /** Why it has failed each time `since` then. */
  failure: { readonly text: string; readonly since: number; readonly tries: number } | undefined;
  running: Promise<void> | undefined;
  readonly #work: () => Promise<void>;
  readonly #longestWaitMs: number;
  #notBefore = 0;

  /** After each failure the wait doubles, up to `longestWaitMs`. */
  constructor(work: () => Promise<void>, longestWaitMs = 0) {
    this.#work = work;
    this.#longestWaitMs = longestWaitMs;
  }

  /** Returns the try that is going, if there is one. It never throws. */
  async run(): Promise<void> {
    if (Date.now() >= this.#notBefore) this.running ??= this.#try();
    await this.running;
  }

  /** Forgets its failures. */
  reset(): void {
    this.failure = undefined;
    this.#notBefore = 0;
  }

  async #try(): Promise<void> {
    try {
      await this.#work();
      this.failure = undefined;
    } catch (error) {
      const { message: text } = error as Error;
      const { since = Date.now(), tries = 0 } = this.failure ?? {};
      if (text !== this.failure?.text) console.log(`The write-ahead log: ${text}`);
      this.failure = { text, since, tries: tries + 1 };
      this.#notBefore = Date.now() + Math.min(this.#longestWaitMs, 5000 * 2 ** tries);
    } finally {
      this.running = undefined;
    }
  }
}
