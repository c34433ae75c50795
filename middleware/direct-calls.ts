import type { Bridge, ChargedCall } from "./bridge.ts";
import type { Admission, Gate } from "./gate.ts";
import type { Scope } from "./request/scope.ts";
import { isRecord } from "./settings/shapes.ts";
import type { Visits } from "./visits.ts";

/** Charges Better Auth's endpoints when they are called as functions, with no request of their own. */
export function directCalls(scope: Scope, basePath: string, gate: Gate, visits: Visits): Bridge["charge"] {
  const asCall = ({ refusal, attempt }: Admission): ChargedCall => ({
    refusal,
    async settle(outcome) {
      if (outcome.account) await gate.attempts.load(outcome.account);
      const { cookie, recorded } = attempt?.settle(outcome) ?? {};
      await recorded;
      return cookie;
    },
  });

  return async (request, { path, body, method }) => {
    const targets = (method ? [method] : ["POST", "GET"]).map((verb) =>
      scope.targetOf(verb, basePath + path),
    );
    const target = targets.find((candidate) => candidate?.endpoint);
    if (!target) return undefined;
    const visit = visits.of(request);
    if (visit && !visit.isClaimed && visit.admission.attempt?.endpoint.path === target.endpoint?.path) {
      visit.isClaimed = true;
      return asCall(visit.admission);
    }
    return asCall(await gate.admit(request, target, true, isRecord(body) ? body : {}));
  };
}
