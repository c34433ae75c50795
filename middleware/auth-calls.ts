/** Charges what reaches Better Auth without passing the limiter: `auth.api.*` calls, and requests to a bare handler. */
import type { Bridge, ChargedCall, DirectCall } from "./bridge.ts";
import type { Admission, Gate } from "./gate.ts";
import type { Receipts } from "./receipts.ts";
import { pathOf } from "./request/path.ts";
import { GENERAL, type Scope, targetFor } from "./request/scope.ts";
import { isRecord } from "./settings/shapes.ts";
import type { KeyedHash } from "./signing.ts";
import { type Meter, windowMeters } from "./store/meter.ts";
import { Recent } from "./store/recent.ts";
import type { Visits } from "./visits.ts";

/** A rule that is a function may give any numbers. */
const RULES_KEPT = 100;

interface Parts {
  readonly scope: Scope;
  readonly basePath: string;
  readonly gate: Gate;
  readonly visits: Visits;
  readonly receipts: Receipts;
  readonly hash: KeyedHash;
}

export function authCalls({ scope, basePath, gate, visits, receipts, hash }: Parts) {
  const metersByRule = new Recent<Meter[]>(RULES_KEPT);
  const asCall = ({ refusal, attempt, release }: Admission): ChargedCall => ({
    refusal,
    async settle(outcome) {
      void release?.();
      if (outcome.account) await gate.attempts.load(outcome.account);
      const { cookie, recorded } = attempt?.settle(outcome) ?? {};
      await recorded;
      return cookie;
    },
  });

  const credentialTarget = ({ path, method }: DirectCall) =>
    (method ? [method] : ["POST", "GET"])
      .map((verb) => scope.targetOf(verb, basePath + path))
      .find((candidate) => candidate?.endpoint);

  return {
    async charge(request, call) {
      const target = credentialTarget(call);
      if (!target) return undefined;
      const visit = visits.of(request);
      if (visit && !visit.isClaimed && visit.admission.attempt?.endpoint.path === target.endpoint?.path) {
        visit.isClaimed = true;
        return asCall({ ...visit.admission, release: undefined });
      }
      return asCall(await gate.admit(request, target, true, isRecord(call.body) ? call.body : {}));
    },

    wasCharged(request, path) {
      const target = credentialTarget({ path, method: request.method });
      return target !== undefined && receipts.redeem(request, target);
    },

    async enforce(request, path, rule) {
      const name = `${rule.limit}/${rule.window}`;
      const meters = metersByRule.get(name) ?? windowMeters("betterAuth", "ba", rule);
      metersByRule.set(name, meters);
      return (await gate.admit(request, targetFor(meters, `.${hash("path", path)}`), false)).refusal;
    },

    async screen(request) {
      const target = scope.targetOf(request.method, pathOf(request.url));
      // A credential request keeps its receipt for `wasCharged`, and is a write until its body has been parsed.
      if (target && receipts[target.endpoint ? "has" : "redeem"](request, target)) return undefined;
      return (await gate.admit(request, target?.endpoint ? GENERAL : target, false)).refusal;
    },
  } satisfies Partial<Bridge>;
}
