import { isDeepStrictEqual } from "node:util";
import { decodeRateLimits } from "../../../middleware/env.ts";
import type { Answer, Budget, Question, Subject } from "../../../middleware/monitor/protocol.ts";
import { resolveLimits } from "../../../middleware/settings/defaults.ts";
import type { Limits } from "../../../middleware/settings/types.ts";
import { appKind } from "../../../stacks/components/app.ts";
import { FLOOD_MIDDLEWARES, type FloodLimits } from "../../../traefik/routes.ts";
import { prefixOf } from "../../../traefik/written.ts";
import { listEdges, nameOf } from "../../host/engine/containers.ts";
import { servedRoutes } from "../../host/engine/edge.ts";
import type { Host } from "../../host/host.ts";
import { locate } from "../../host/locate.ts";
import { ask, envOf } from "../../host/replica.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";

export interface LimitsInForce {
  /** Null for an app with no limiter. */
  readonly limits: Limits | null;
  /** Null if Traefik serves none. */
  readonly flood: FloodLimits | null;
  readonly warnings: readonly string[];
}

export interface Budgets {
  readonly action: "usage" | "reset";
  readonly kind: Subject["kind"];
  readonly replicas: number;
  readonly budgets: readonly Budget[];
  readonly warnings: readonly string[];
}

const NO_ANSWER = "No limiter answered. Check that the app runs, and calls createLimiter().";
const NO_FLOOD_LIMIT = "Traefik serves no flood limit, or does not answer.";

/** From the running limiters, which also know the routes and plans that the app's code adds. */
export async function limitsInForce(host: Host): Promise<LimitsInForce> {
  refuseEdgeOnly(host);
  if (!host.environment.app?.limiter) {
    const flood = await floodLimits(host);
    return { limits: null, flood, warnings: flood ? [] : [NO_FLOOD_LIMIT] };
  }
  const [{ answers, silent, newest }, flood] = await Promise.all([
    askReplicas(host, { action: "state" }),
    floodLimits(host),
  ]);
  const warnings = [...silent, ...(flood ? [] : [NO_FLOOD_LIMIT])];
  const limits = answers[0]?.limits;
  if (limits) {
    if (answers.some((answer) => !isDeepStrictEqual(answer.limits, limits))) {
      warnings.push("The replicas' limits differ, as they do during a release. These are the newest's.");
    }
    return { limits, flood, warnings };
  }
  const { RATE_LIMITS = "" } = envOf(await host.docker.getContainer(newest).inspect());
  warnings.push(
    "These are the limits that the app was given. Nothing confirms that it applies them. If its image has no limiter, set app.limiter: false.",
  );
  return { limits: resolveLimits(decodeRateLimits(RATE_LIMITS)), flood, warnings };
}

/** Every replica is asked, because each has blocks and counts in its own memory. */
export async function budgetsOf(host: Host, action: Budgets["action"], subject: Subject): Promise<Budgets> {
  const { answers, silent, reached } = await askLimiters(
    host,
    { action, subject },
    `nothing counts what a client uses, and there is nothing to ${action === "reset" ? "reset" : "show"}. The edge's flood limits refill by themselves within seconds; "firsthop limits ${host.environment.id}" shows them.`,
  );
  const reachedValkey = answers.some(({ complete }) => complete);
  const why = answers.find(({ reason }) => reason)?.reason ?? "no reply";
  const warnings = [...silent, ...(reachedValkey ? [] : [`No replica reached Valkey (${why}).`])];
  if (action === "reset" && warnings.length > 0) {
    const outcome = `The reset is incomplete: it reached the memory of ${reached} of the replicas${reachedValkey ? ", and Valkey" : ""}. Run it again once this is put right.`;
    throw new Failure([...warnings, outcome].map(printable).join("\n"));
  }
  const highest = new Map<string, Budget>();
  for (const budget of answers.flatMap(({ budgets = [] }) => budgets)) {
    const id = `${budget.key} ${budget.part}`;
    const { used = 0, waitMs = 0 } = highest.get(id) ?? {};
    highest.set(id, {
      ...budget,
      used: Math.max(used, budget.used),
      waitMs: Math.max(waitMs, budget.waitMs),
    });
  }
  return { action, kind: subject.kind, replicas: reached, budgets: [...highest.values()], warnings };
}

/** Fails unless a limiter answers. `lacking` says what is not there in an app that has none. */
export async function askLimiters(host: Host, question: Question, lacking: string) {
  refuseEdgeOnly(host);
  const { id, app } = host.environment;
  if (!app?.limiter) throw new Failure(`${id} has app.limiter: false, so ${lacking}`);
  const asked = await askReplicas(host, question);
  if (asked.reached === 0) throw new Failure([...asked.silent, NO_ANSWER].map(printable).join("\n"));
  return asked;
}

function refuseEdgeOnly({ environment: { id, app } }: Host): void {
  if (!app)
    throw new Failure(`${id} has no app, and so no limiter. Each guest has its own limits: name one.`);
}

async function askReplicas(host: Host, question: Question) {
  const { found, outOfReach } = await locate(host, appKind.role);
  const all = found.sort((a, b) => b.Created - a.Created);
  // A stopped replica has no memory. A paused one has, and cannot be asked.
  const alive = all.filter(({ State }) => State === "running" || State === "paused");
  const silent: string[] = [];
  const answers = await Promise.all(
    alive.map((replica) =>
      ask(host.docker.getContainer(replica.Id), question).catch((error: Error): Answer[] => {
        silent.push(
          `No limiter answers in ${nameOf(replica)}: ${replica.State === "paused" ? "it is paused" : error.message}.`,
        );
        return [];
      }),
    ),
  );
  return {
    answers: answers.flat(),
    silent: [...silent, ...outOfReach],
    reached: alive.length - silent.length,
    newest: all[0]?.Id ?? "",
  };
}

async function floodLimits({ docker, environment }: Host): Promise<FloodLimits | null> {
  const [edge] = await listEdges(docker, environment);
  if (edge?.State !== "running") return null;
  const { middlewares = {}, tcpMiddlewares = {} } = await servedRoutes(docker.getContainer(edge.Id));
  const [rate, inFlight] = FLOOD_MIDDLEWARES.map(
    (name) => middlewares[`${prefixOf(environment)}${name}@file`] as ServedLimit | undefined,
  );
  if (!rate?.rateLimit || !inFlight?.inFlightReq) return null;
  // The port that serves the app has the largest.
  const gates = Object.values(tcpMiddlewares).flatMap(
    (each) => (each as ServedLimit).inFlightConn?.amount ?? [],
  );
  return {
    perSecond: rate.rateLimit.average,
    burst: rate.rateLimit.burst,
    inFlight: inFlight.inFlightReq.amount,
    ...(gates.length > 0 && { connections: Math.max(...gates) }),
  };
}

interface ServedLimit {
  readonly rateLimit?: { readonly average: number; readonly burst: number };
  readonly inFlightConn?: { readonly amount: number };
  readonly inFlightReq?: { readonly amount: number };
}
