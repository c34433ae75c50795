import type { KeyedHash } from "./signing.ts";
import { Recent } from "./store/recent.ts";

const REMEMBERED = 5000;
const LONGEST_REMEMBERED = 128;

/** Keyed hashes of IDs, remembered, as one costs as much as the rest of a decision. Not for API keys, which are secrets. */
export class Subjects {
  readonly #known = new Recent<string>(REMEMBERED);
  readonly #hash: KeyedHash;
  readonly #purpose: string;

  constructor(hash: KeyedHash, purpose: string) {
    this.#hash = hash;
    this.#purpose = purpose;
  }

  of(id: string): string {
    const subject = this.#known.get(id) ?? this.#hash(this.#purpose, id);
    if (id.length <= LONGEST_REMEMBERED) this.#known.set(id, subject);
    return subject;
  }
}
