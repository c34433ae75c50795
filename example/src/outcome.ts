/** What came of submitting a form. */
export interface Outcome {
  problem?: string;
  goTo?: "/" | "/sign-in";
  apiKey?: string;
}

export function waitMessage(seconds: number): string {
  const [count, unit] = seconds < 120 ? [seconds, "second"] : [Math.ceil(seconds / 60), "minute"];
  return `Too many attempts. Try again in ${count} ${unit}${count === 1 ? "" : "s"}.`;
}

/** The outcome of a form that the browser posted itself, which the page's POST handler leaves for its loader. */
export function postedOutcome(serverContext: unknown): Outcome {
  return (serverContext as { outcome?: Outcome } | undefined)?.outcome ?? {};
}
