export type LimiterErrorCode =
  | "BAD_LIMITS"
  | "BAD_METRICS_PORT"
  | "BAD_OPTION"
  | "BAD_RATE_LIMITS"
  | "BAD_VALKEY_URL"
  | "BAD_CLIENT_IP_HEADER"
  | "BODY_ALREADY_READ"
  | "ENV_CONFLICT"
  | "ENV_FILE"
  | "NO_CLIENT_IP"
  | "NO_SECRET"
  | "NO_VALKEY"
  | "UNKNOWN_BUDGET";

/** A mistake in the limiter's set-up. Each `code` is stable and is explained in docs/limiter.md. */
export class LimiterError extends Error {
  override readonly name = "LimiterError";
  readonly code: `FIRSTHOP_${LimiterErrorCode}`;

  constructor(code: LimiterErrorCode, problem: string, fix: string) {
    super(`${problem} ${fix} [FIRSTHOP_${code}]`);
    this.code = `FIRSTHOP_${code}`;
  }
}

/** A value as an error message shows it. */
export function show(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
  if (typeof value === "function") return "a function";
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}
