/**
 * How the Better Auth plugin knows that a limiter has admitted a request. Frameworks build a Request anew on the way,
 * so a receipt is found by the client's address and the endpoint. Each is good once.
 */
import { processWide } from "./process-wide.ts";
import type { Target } from "./request/scope.ts";
import { Recent } from "./store/recent.ts";

/** A request that takes longer to reach Better Auth is charged twice, as is one pushed out by a flood. */
const GOOD_FOR_MS = 30_000;
const CLIENTS_KEPT = 4096;

const unredeemed = processWide(
  "receipts.1",
  () => new Recent<{ count: number; until: number }>(CLIENTS_KEPT),
);

export class Receipts {
  readonly #addressHeader: string | undefined;

  constructor(addressHeader: string | undefined) {
    this.#addressHeader = addressHeader;
  }

  issue(request: Request, target: Target): void {
    const key = this.#keyOf(request, target);
    unredeemed.set(key, { count: this.#count(key) + 1, until: performance.now() + GOOD_FOR_MS });
  }

  has(request: Request, target: Target): boolean {
    return this.#count(this.#keyOf(request, target)) > 0;
  }

  redeem(request: Request, target: Target): boolean {
    const key = this.#keyOf(request, target);
    const held = this.#count(key) > 0 && unredeemed.get(key);
    if (held && --held.count === 0) unredeemed.delete(key);
    return Boolean(held);
  }

  #count(key: string): number {
    const held = unredeemed.get(key);
    return held && held.until > performance.now() ? held.count : 0;
  }

  #keyOf({ headers }: Request, { endpoint }: Target): string {
    const address = (this.#addressHeader && headers.get(this.#addressHeader)) || "";
    return `${endpoint?.path ?? ""} ${address.length > 64 ? "" : address}`;
  }
}
