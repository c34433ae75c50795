import type { Outcome } from "../outcome.ts";

export function Problem({ outcome }: { outcome: Outcome }) {
  return outcome.problem ? <p role="alert">{outcome.problem}</p> : null;
}
