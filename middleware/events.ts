/** What the limiter tells the app. No event holds an email, a user id, a key or a cookie. */
export type LimiterEvent =
  | { readonly type: "store-down"; readonly reason: string }
  | { readonly type: "store-up" }
  | {
      readonly type: "refused" | "shadow-refused";
      readonly rule: string;
      /** The counter's key: an address, or a keyed hash. */
      readonly key: string;
      readonly retryAfter: number;
    }
  | { readonly type: "no-client-ip"; readonly reason: string }
  | { readonly type: "state-full"; readonly store: "process" | "valkey" }
  /** `error` is the name alone, since a message may quote the credential. */
  | { readonly type: "lookup-error"; readonly error: string }
  | { readonly type: "settings-overridden"; readonly names: readonly string[] }
  | { readonly type: "no-metrics"; readonly reason: string }
  | { readonly type: "report-ignored" }
  /** `path` is the route's, as the settings have it. */
  | { readonly type: "sign-in-unclear"; readonly path: string }
  | { readonly type: "no-session-table" }
  | { readonly type: "no-secret" };

export type Refusal = Extract<LimiterEvent, { rule: string }>;
type Warning = Exclude<LimiterEvent, Refusal>;

export type Reporter = (event: LimiterEvent) => void;

const REPEAT_AFTER_MS = 60_000;

/** Warnings that a flood could repeat are logged once a minute. `onEvent` sees every event. */
export function createReporter(
  onEvent: Reporter | undefined,
  logs: readonly { add(refusal: Refusal): void }[],
  counters?: { happened: Reporter },
): Reporter {
  const lastLogged = new Map<string, number>();
  const isDue = (event: Warning) => {
    if (event.type === "store-down" || event.type === "store-up") return true;
    const topic = event.type + ("store" in event ? event.store : "");
    const now = Date.now();
    if (now - (lastLogged.get(topic) ?? -Infinity) < REPEAT_AFTER_MS) return false;
    lastLogged.set(topic, now);
    return true;
  };
  return (event) => {
    counters?.happened(event);
    if ("rule" in event) for (const log of logs) log.add(event);
    else if (isDue(event)) logEvent(event);
    try {
      const result: unknown = onEvent?.(event);
      if (result instanceof Promise) result.catch(logListenerError);
    } catch (error) {
      logListenerError(error);
    }
  };
}

function logListenerError(error: unknown): void {
  console.error("firsthop: onEvent threw.", error);
}

function logEvent(event: Warning): void {
  console.warn(`firsthop: ${describe(event)} [${event.type}]`);
}

function describe(event: Warning): string {
  switch (event.type) {
    case "store-down":
      return `Valkey is unusable (${event.reason}). Limits now apply per process.`;
    case "store-up":
      return "Valkey is back. Limits are shared again.";
    case "no-client-ip":
      return `A request has no usable client address: ${event.reason}. All such requests share ONE budget.`;
    case "state-full":
      return `Counters have reached limits.state.${event.store}Megabytes. A flooded rule counts its new keys roughly until old ones expire.`;
    case "lookup-error":
      return `Looking up a caller threw ${event.error}. The request counts as anonymous.`;
    case "settings-overridden":
      return `RATE_LIMITS overrides these limits in code: ${event.names.join(", ")}. Set them in the environment's description.`;
    case "no-metrics":
      return `The metrics listener cannot start (${event.reason}). Give this process a RATE_LIMIT_METRICS_PORT of its own.`;
    case "report-ignored":
      return "reportSignIn() got a request that the limiter did not admit as a sign-in. Give its route `account` and `signIn`, and pass the very request that the limiter was given.";
    case "sign-in-unclear":
      return `${event.path} answered a sign-in with a page, which may say "Wrong password". So it earns no device cookie, and counts towards no lockout. Give the route signIn: { success: [303] }, or call reportSignIn().`;
    case "no-session-table":
      return "The table sessionChange cannot be read, so every sign-out will fail. Generate Better Auth's schema again, with the firsthop plugin listed, and migrate.";
    case "no-secret":
      return "RATE_LIMIT_SECRET is not set, so one is derived from the Valkey connection. Production needs its own.";
  }
}
