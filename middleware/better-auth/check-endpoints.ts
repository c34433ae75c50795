import { bridgeOf } from "../bridge.ts";
import { LimiterError } from "../errors.ts";
import type { Limiter } from "../limiter.ts";
import { CAUGHT_ENDPOINTS, ORDINARY_ENDPOINTS } from "./known-endpoints.ts";
import { PLUGIN_ID } from "./plugin.ts";

interface Auth {
  api: object;
  options: { plugins?: readonly { id: string; options?: unknown }[] };
}

interface AuthEndpoint {
  path?: string;
  options: { method: string | string[] };
}

/**
 * For your tests: throws if the Better Auth instance has an endpoint that nobody has classified,
 * so that an upgrade or a new plugin cannot leave a way to guess secrets under the general limits.
 *
 * @example
 * test("every auth endpoint is classified", () => checkEndpoints(auth, { ordinary: ["/my-plugin/status"] }));
 */
export function checkEndpoints(auth: Auth, { ordinary = [] }: { ordinary?: readonly string[] } = {}): void {
  const bridge = bridgeOf(limiterOf(auth));
  const reviewed = new Set([...ORDINARY_ENDPOINTS, ...CAUGHT_ENDPOINTS, ...ordinary]);

  function isClassified(method: string, path: string): boolean {
    if (reviewed.has(path)) return true;
    const target = bridge.scope.targetOf(method, bridge.basePath + path);
    // A catch-all such as /sign-in/* cannot know which field of a new endpoint names the account.
    return Boolean(target?.endpoint && !target.endpoint.path.endsWith("*"));
  }

  const unclassified = (Object.values(auth.api) as AuthEndpoint[]).flatMap(({ path, options }) =>
    [options.method]
      .flat()
      .flatMap((method) => (!path || isClassified(method, path) ? [] : `${method} ${path}`)),
  );
  if (unclassified.length === 0) return;
  throw new LimiterError(
    "BAD_OPTION",
    `These Better Auth endpoints are not classified: ${unclassified.join(", ")}.`,
    "If one takes a guessable secret or sends mail, give it a rule in `limits.routes` with an `account` field. " +
      "If it needs no limit per account, list its path in this check's `ordinary` option.",
  );
}

function limiterOf(auth: Auth): Limiter {
  const plugin = auth.options.plugins?.find(({ id }) => id === PLUGIN_ID);
  if (plugin) return (plugin.options as { limiter(): Limiter }).limiter();
  throw new LimiterError(
    "BAD_OPTION",
    "This Better Auth instance does not have the firsthop plugin.",
    "Add firsthop(limiter) to its plugins.",
  );
}
