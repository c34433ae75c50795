import type { Redis } from "ioredis";
import type { Config } from "../config.ts";
import { type Env, readEnv } from "../env.ts";
import { LimiterError, show } from "../errors.ts";
import { readToken } from "../signing.ts";
import { healthOf } from "../store/health.ts";
import type { Budgets } from "./budgets.ts";
import { type Listener, listenerOn, type Watched } from "./listener.ts";
import { type StoreState, SUBJECT_KINDS } from "./protocol.ts";
import { valkeyMemory } from "./valkey-memory.ts";

/** Undefined where no port is set. Nothing listens until it is given a limiter to watch. */
export function listenerFor(env: Env): Listener | undefined {
  const text = readEnv(env, "RATE_LIMIT_METRICS_PORT");
  if (text === undefined) return undefined;
  const port = Number(text);
  if (/^\d+$/.test(text) && port >= 1 && port <= 65_535) return listenerOn(port);
  throw new LimiterError(
    "BAD_METRICS_PORT",
    `RATE_LIMIT_METRICS_PORT is ${show(text)}, which is not a port.`,
    "Use a number from 1 to 65535, such as 9464, or unset it.",
  );
}

export function watched({ hash, limits, now }: Config, client: Redis | undefined, budgets: Budgets): Watched {
  const state = (): StoreState => {
    if (!client) return { store: "memory" };
    const { isUp, reason } = healthOf(client);
    return isUp ? { store: "shared" } : { store: "fallback", reason };
  };
  return {
    state,
    valkeyMemory: valkeyMemory(client),
    accepts: (token) => readToken(hash, "operator", token, now()) !== undefined,
    async answer(question) {
      if (question.action === "state") return { ...state(), limits };
      const { action, subject } = question;
      const isSound = SUBJECT_KINDS.includes(subject?.kind) && typeof subject.value === "string";
      if (!isSound || (action !== "usage" && action !== "reset")) return undefined;
      return { ...(await budgets[action](subject)), ...state(), limits };
    },
  };
}
