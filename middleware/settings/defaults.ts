import type { LimitSettings, Limits } from "./types.ts";

export const DEFAULT_LIMITS: Limits = {
  credentialIp: { limit: 3, window: "10s" },
  credentialAccount: { limit: 10, window: "15m" },
  mailIp: { limit: 3, window: "60s" },
  writeIp: { limit: 100, window: "60s" },
  writeUser: { limit: 300, window: "60s" },
  apiKey: { limit: 600, window: "60s" },
  failedLookups: { limit: 20, window: "60s" },
  plans: {},
  routes: {},
  allow: [],
  deny: [],
  maxBody: "25mb",
  lockout: { after: 10, first: "1m", max: "1h", forgetAfter: "1h", shadow: false },
  state: { processMegabytes: 48, valkeyMegabytes: 64 },
};

/** For single endpoints of Better Auth, in place of `credentialIp` and `mailIp`. A route with `replace` changes one. */
export const ENDPOINT_RULES = {
  /** For each address. A form may ask at every keystroke. */
  usernameChecks: { limit: 60, window: "60s" },
  /** For each caller. */
  invitations: { limit: 100, window: "1h" },
} as const;

/** Later layers win. Routes, plans, budgets and denied ranges add up, as an environment need not know the app's own. */
export function resolveLimits(...layers: readonly LimitSettings[]): Limits {
  return layers.reduce<Limits>(overlay, DEFAULT_LIMITS);
}

function overlay(below: Limits, layer: LimitSettings): Limits {
  return {
    ...below,
    ...defined(layer),
    plans: { ...below.plans, ...layer.plans },
    routes: { ...below.routes, ...layer.routes },
    ...((below.budgets || layer.budgets) && { budgets: { ...below.budgets, ...layer.budgets } }),
    deny: [...new Set([...below.deny, ...(layer.deny ?? [])])],
    lockout: { ...below.lockout, ...defined(layer.lockout ?? {}) },
    state: { ...below.state, ...defined(layer.state ?? {}) },
  };
}

function defined<T extends object>(object: T): T {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;
}
