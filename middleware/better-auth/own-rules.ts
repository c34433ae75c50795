/** The rules of Better Auth's own limiter, which the plugin turns off. Those that firsthop's do not cover stay in force. */
import type { Bridge } from "../bridge.ts";
import { pathOf } from "../request/path.ts";
import type { Target } from "../request/scope.ts";
import { DEFAULT_LIMITS } from "../settings/defaults.ts";
import { milliseconds } from "../settings/duration.ts";
import { windowsOf } from "../settings/types.ts";
import type { AuthContext } from "./types.ts";

interface OwnRule {
  readonly max: number;
  /** In seconds. */
  readonly window: number;
}

/** Better Auth does not export these. */
const BUILT_IN = [
  { paths: /^\/(sign-in|sign-up|change-password|change-email)/, max: 3, window: 10 },
  { paths: /^\/(forget-password|(request-password-reset|send-verification-email)$)/, max: 3, window: 60 },
];

/** Call it in `init`, while the context still has the settings as the app gave them. Resolves to a refusal. */
export function ownRules({ options, rateLimit }: AuthContext, bridge: Bridge) {
  const { enabled, max, window, customRules = {} } = options.rateLimit ?? {};
  const custom = Object.entries(customRules).map(([pattern, rule]) => ({ paths: wildcard(pattern), rule }));
  const ofPlugins = (options.plugins ?? []).flatMap((plugin) => plugin.rateLimit ?? []);
  const general = { max: rateLimit.max, window: rateLimit.window };
  const isOnByDefault = rateLimit.enabled;

  /** In Better Auth's order: the app's rule for the path, a plugin's, a built-in one, the general one. */
  async function ruleFor(request: Request, path: string): Promise<OwnRule | undefined> {
    const special =
      ofPlugins.find(({ pathMatcher }) => pathMatcher(path)) ??
      BUILT_IN.find(({ paths }) => paths.test(path));
    const { rule } = custom.find(({ paths }) => paths.test(path)) ?? {};
    const current = special ? { max: special.max, window: special.window } : general;
    const given = typeof rule === "function" ? await rule(request, current) : rule;
    if (given || given === false) return given || undefined;
    // By default the general one is 100 in 10 s. Over a minute, firsthop's general rules admit no more.
    if (!special) return max || window ? general : undefined;
    const target = bridge.scope.targetOf(request.method, bridge.basePath + path);
    return isOnByDefault && !standsIn(target, special) ? special : undefined;
  }

  return async (request: Request): Promise<Response | undefined> => {
    // With `true`, Better Auth's limiter stays on.
    if (enabled !== undefined) return undefined;
    const path = pathOf(request.url).slice(bridge.basePath.length).replace(/\/+$/, "");
    const rule = await ruleFor(request, path);
    return rule && bridge.enforce(request, path, { limit: Math.ceil(rule.max), window: `${rule.window}s` });
  };
}

/** Whether firsthop's default for the endpoint is as strict. If the app has loosened that, it meant to. */
function standsIn(target: Target | undefined, { max, window }: OwnRule): boolean {
  const { endpoint, isLoosened } = target ?? {};
  if (!endpoint || endpoint.rule || endpoint.shadow) return false;
  const own = [DEFAULT_LIMITS.credentialIp, ...(endpoint.mail ? [DEFAULT_LIMITS.mailIp] : [])].flatMap(
    windowsOf,
  );
  return (
    isLoosened ||
    own.some((each) => each.limit * Math.ceil((window * 1000) / milliseconds(each.window)) <= max)
  );
}

/** `*` stays within a segment, and `**` does not. */
function wildcard(pattern: string): RegExp {
  const source = pattern
    .replace(/[^\w/*-]/g, "\\$&")
    .replace(/\/?\*\*|\*/g, (stars) => (stars === "*" ? "[^/]*" : ".*"));
  return new RegExp(`^${source}$`);
}
