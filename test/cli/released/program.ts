/** A user's program, typed against 0.1.0 and each later release. It is compiled and never run. Only add to it. */
import { createServer } from "node:http";
import { createMiddleware } from "@tanstack/react-start";
import { betterAuth } from "better-auth";
import { App, TerraformStack } from "cdktf";
import { type Caller, checkEndpoints, createCallers, firsthop } from "firsthop/better-auth";
import {
  connectValkey,
  createLimiter,
  type Duration,
  type Identity,
  type Limiter,
  LimiterError,
  type LimiterEvent,
  type LimiterOptions,
  type LimitSettings,
  type RouteRule,
  type Rule,
  valkeyOptions,
} from "firsthop/middleware";
import { nodeLimiter } from "firsthop/node";
import { Deployment, type Description, type Environments, synthesize } from "firsthop/stacks";
import { limitRequests } from "firsthop/start";
import { Redis } from "ioredis";
import type * as Released from "released/middleware";
import type * as ReleasedStacks from "released/stacks";

/** Whatever a user could write then, they can write now. */
declare const written: {
  description: ReleasedStacks.Description;
  environments: ReleasedStacks.Environments;
  /** A listener is typed by the events of the day, and there may be more of them. */
  options: Omit<Released.LimiterOptions, "onEvent">;
  limits: Released.LimitSettings;
  route: Released.RouteRule;
  rule: Released.Rule;
  duration: Released.Duration;
  identity: Released.Identity;
  event: Released.LimiterEvent;
};
written satisfies {
  description: Description;
  environments: Environments;
  options: LimiterOptions;
  limits: LimitSettings;
  route: RouteRule;
  rule: Rule;
  duration: Duration;
  identity: Identity;
  event: LimiterEvent;
};

const limiter: Limiter = createLimiter({
  ...written.options,
  client: connectValkey({ env: process.env, timeout: "50ms" }),
  identify: (request) => callers.identify(request),
  credentialOf: (request) => callers.credentialOf(request),
  onEvent: (event) => event.type === "refused" && console.log(event.rule, event.key, event.retryAfter + 1),
});
// These two return classes with private fields, which match only themselves. added-in-0.2.ts compares them.
limiter satisfies Omit<Released.Limiter, "reserve" | "acquire">;
new Redis({ ...valkeyOptions(process.env) });

export const explain = (error: unknown): string[] =>
  error instanceof LimiterError ? [error.code, error.message] : [];

const auth = betterAuth({
  user: { additionalFields: { plan: { type: "string" } } },
  plugins: [firsthop(limiter)],
});
checkEndpoints(auth, { ordinary: ["/ping"] });
const callers = createCallers(auth, {
  apiKeyHeader: "x-key",
  plan: ({ user, apiKey }) => user?.plan ?? apiKey.name,
});

export async function whoCalled(request: Request): Promise<(string | undefined)[]> {
  const { user, session, apiKey }: Caller<typeof auth.$Infer.Session> = await callers.of(request);
  return [user?.email, session?.token, apiKey?.id, apiKey?.plan];
}

createMiddleware().server(limitRequests(limiter));
createServer((request, response) => nodeLimiter(limiter)(request, response, () => response.end()));

function customize({ environment, services, release }: Deployment): void {
  [environment.id, environment.name, environment.url, ...environment.domains] satisfies string[];
  const { edge, valkey, postgres, networks, ready } = services;
  for (const resource of [
    edge,
    valkey,
    postgres,
    networks.app,
    networks.data,
    ready,
    release.app,
    ...release.workers,
    release.switched,
  ])
    resource?.addOverride("depends_on", []);
}

synthesize(written.environments);
synthesize(written.environments, (deployments) => Object.values(deployments).forEach(customize));
customize(new Deployment(new TerraformStack(new App(), "production"), written.description));
