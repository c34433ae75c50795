import { LimiterError, show } from "../errors.ts";
import { assertLimits } from "./check.ts";
import { isRecord } from "./shapes.ts";
import type { LimitSettings } from "./types.ts";

const VERSION = 1;

/** The value of `RATE_LIMITS`. It has no defaults, which would win over the limits in the app's code. */
export function encodeRateLimits(settings: LimitSettings = {}): string {
  assertLimits(settings, "BAD_LIMITS", "limits");
  return JSON.stringify({ version: VERSION, ...settings });
}

export function decodeRateLimits(text: string): LimitSettings {
  const { version, ...settings } = parseObject(text);
  if (version !== VERSION) {
    throw new LimiterError(
      "BAD_RATE_LIMITS",
      `RATE_LIMITS has version ${show(version)}, and this limiter reads version ${VERSION}.`,
      `Use the same firsthop release in the app and the stacks, or write "version": ${VERSION}.`,
    );
  }
  assertLimits(settings, "BAD_RATE_LIMITS", "RATE_LIMITS");
  return settings;
}

function parseObject(text: string): Record<string, unknown> {
  let cause = "it is not an object";
  try {
    const parsed: unknown = JSON.parse(text);
    if (isRecord(parsed)) return parsed;
  } catch (error) {
    cause = (error as Error).message;
  }
  throw new LimiterError(
    "BAD_RATE_LIMITS",
    `RATE_LIMITS is ${show(text)}, which is not a JSON object (${cause}).`,
    `Write it like {"version":${VERSION},"writeIp":{"limit":100,"window":"60s"}}.`,
  );
}
