import type { Config } from "../config.ts";
import { type Env, readEnv } from "../env.ts";
import { LimiterError, show } from "../errors.ts";
import { bannedRange } from "../request/address.ts";
import { readToken } from "../signing.ts";
import { healthOf } from "../store/health.ts";
import type { Stores } from "../store/open.ts";
import type { ClientCounts } from "./client-counts.ts";
import { type Listener, listenerOn, type Watched } from "./listener.ts";
import { type Answer, LONGEST_REASON, type Question, type StoreState, SUBJECT_KINDS } from "./protocol.ts";
import type { TopRefused } from "./top.ts";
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

export function watched(
  { hash, limits, now }: Config,
  { client, bans }: Stores,
  counts: ClientCounts,
  top: TopRefused,
): Watched {
  const state = (): StoreState => {
    if (!client) return { store: "memory" };
    const { isUp, reason } = healthOf(client);
    return isUp ? { store: "shared" } : { store: "fallback", reason };
  };

  async function act(question: Question): Promise<Partial<Answer> | undefined> {
    switch (question.action) {
      case "state":
        return {};
      case "top":
        return { top: top.list() };
      case "usage":
      case "reset": {
        const { subject } = question;
        const isSound = SUBJECT_KINDS.includes(subject?.kind) && typeof subject.value === "string";
        return isSound ? counts[question.action](subject) : undefined;
      }
      case "ban": {
        const { forMs, reason = "" } = question;
        const range = bannedRange(String(question.range));
        if (!range || !Number.isSafeInteger(forMs) || forMs < 1) return undefined;
        bans.add(range, forMs, String(reason).slice(0, LONGEST_REASON) || undefined);
        return { complete: (await bans.sync()) || !client };
      }
      case "unban": {
        const range = bannedRange(String(question.range));
        if (!range) return undefined;
        const lifted = bans.inForce().find((ban) => ban.range === range);
        bans.lift(range);
        return { lifted, complete: (await bans.sync()) || !client };
      }
      default:
        return undefined;
    }
  }

  return {
    state,
    valkeyMemory: valkeyMemory(client),
    accepts: (token) => readToken(hash, "operator", token, now()) !== undefined,
    async answer(question) {
      const done = await act(question);
      return done && { ...done, ...state(), limits, bans: bans.inForce() };
    },
  };
}
