/** Any Better Auth may be installed beside firsthop. Only the plugin needs a recent one. */
import * as betterAuth from "better-auth";
import * as api from "better-auth/api";
import { LimiterError } from "../errors.ts";

const OLDEST_TESTED = { major: 1, minor: 7 };

// Imported by name, these would fail on an old version before `checkVersion` could say why.
export const getCurrentAdapter: typeof betterAuth.getCurrentAdapter = { ...betterAuth }.getCurrentAdapter;
export const isAPIError: typeof api.isAPIError = { ...api }.isAPIError;

/** Old versions do not say which they are. */
export function checkVersion(version: string | undefined): void {
  const [major = 0, minor = 0] = version?.split(".").map(Number) ?? [];
  if ((major - OLDEST_TESTED.major || minor - OLDEST_TESTED.minor) >= 0) return;
  const oldest = `${OLDEST_TESTED.major}.${OLDEST_TESTED.minor}`;
  throw new LimiterError(
    "BAD_OPTION",
    `The firsthop plugin needs Better Auth ${oldest} or later, and this is ${version ?? "an older one"}.`,
    "Upgrade better-auth, or leave the plugin out: the limiter in front of its handler works with any version.",
  );
}
