import type { Bridge } from "../bridge.ts";
import { LimiterError, show } from "../errors.ts";
import { type Duration, milliseconds } from "../settings/duration.ts";
import type { AuthContext } from "./types.ts";

const DEFAULT_CACHE_SECONDS = 300;

const tidyPath = (path: string) => path.toLowerCase().replace(/^\/*/, "/").replace(/\/+$/, "");

/** Refuses Better Auth settings under which a limit or the sign-out guarantee would silently not hold. */
export function checkSettings(
  { options, baseURL }: AuthContext,
  bridge: Bridge,
  acceptedDelay?: Duration,
): void {
  const refuse = (problem: string, fix: string) => {
    throw new LimiterError("BAD_OPTION", problem, fix);
  };
  if (!options.database) {
    refuse("Better Auth has no `database`, so a sign-out cannot be recorded.", "Give it one.");
  }
  if (options.secondaryStorage) {
    refuse(
      "Better Auth's `secondaryStorage` is set, which lets a Valkey outage undo a sign-out.",
      "Remove it: the firsthop plugin keeps sessions in Valkey itself.",
    );
  }
  const { enabled, maxAge } = options.session?.cookieCache ?? {};
  const cachedSeconds = enabled ? maxAge || DEFAULT_CACHE_SECONDS : 0;
  if (cachedSeconds * 1000 > (acceptedDelay ? milliseconds(acceptedDelay) : 0)) {
    refuse(
      `Better Auth's \`session.cookieCache\` is enabled, which keeps a copied cookie working for ${cachedSeconds} s after a sign-out or a ban.`,
      `Turn it off, or accept that: firsthop(limiter, { acceptSignOutDelay: "${cachedSeconds}s" }).`,
    );
  }
  const basePath = tidyPath(baseURL ? new URL(baseURL).pathname : (options.basePath ?? ""));
  if (basePath !== tidyPath(bridge.basePath)) {
    refuse(
      `Better Auth answers under ${show(basePath)}, but the limiter guards ${show(bridge.basePath)}.`,
      `Pass authBasePath: ${show(basePath || "/")} to createLimiter.`,
    );
  }
}
