import type { Environment } from "../description/environment.ts";
import { at, isTrue } from "../terraform/templates.ts";
import { CODES, type Violation } from "./codes.ts";
import { data } from "./data.ts";
import { exposure } from "./exposure.ts";
import { firstHop } from "./first-hop.ts";
import { readable } from "./readable.ts";
import { routes } from "./routes.ts";
import { secrets, writtenSecrets } from "./secrets.ts";
import { type Block, viewOf } from "./stack.ts";
import { swarm } from "./swarm.ts";
import { valkey } from "./valkey.ts";

export interface Finding extends Violation {
  readonly risk: string;
  readonly fix: string;
}

export type Waiver = Environment["waivers"][number];

export interface Verdict {
  readonly findings: readonly Finding[];
  readonly waived: readonly (Finding & Waiver)[];
  /** Waivers that match no finding. */
  readonly unused: readonly Waiver[];
}

type Variables = Readonly<Record<string, string | undefined>>;

/**
 * Holds a stack's final JSON to the invariants. Secrets among `variables` are looked for by value too.
 * `inFiles` are the violations found in the project's folder.
 */
export function checkStack(
  json: Block,
  environment: Environment,
  variables: Variables = {},
  inFiles: readonly Violation[] = [],
): Verdict {
  const stack = viewOf(json, environment);
  const violations = [
    ...[readable, firstHop, exposure, routes, valkey, data, swarm].flatMap((judge) => [...judge(stack)]),
    ...secrets(stack, knownSecrets(json, variables)),
    ...inFiles,
  ];
  const distinct = new Map(violations.map((violation) => [JSON.stringify(violation), violation]));
  const all = [...distinct.values()].map((violation) => ({ ...violation, ...CODES[violation.code] }));
  const covers = (waiver: Waiver, { code, resource }: Finding) =>
    waiver.code === code && waiver.resource === resource;
  const waiverOf = (finding: Finding) => environment.waivers.find((waiver) => covers(waiver, finding));
  return {
    findings: all.filter((finding) => !waiverOf(finding)),
    waived: all.flatMap((finding) => {
      const reason = waiverOf(finding)?.reason;
      return reason === undefined ? [] : [{ ...finding, reason }];
    }),
    // A file that one checkout has, the next may lack.
    unused: environment.waivers.filter(
      (waiver) => waiver.code !== "private-file" && !all.some((finding) => covers(waiver, finding)),
    ),
  };
}

/** The values that a report on this stack must mask. */
export function secretsIn(json: Block, environment: Environment, variables: Variables): string[] {
  const known = knownSecrets(json, variables);
  const written = [...writtenSecrets(viewOf(json, environment), known)];
  return [...Object.values(known), ...written.map(({ value }) => value)];
}

export function describeFinding({ code, resource, problem, risk, fix }: Finding): string[] {
  return [`${code} at ${resource}: ${problem}`, `  Risk: ${risk}`, `  Fix: ${fix}`];
}

function knownSecrets(json: Block, variables: Variables): Record<string, string> {
  const known = Object.keys(json.variable ?? {})
    .filter((name) => isTrue(at(json, "variable", name, "sensitive")))
    .map((name) => [name, variables[`TF_VAR_${name}`]]);
  return Object.fromEntries(known.filter(([, value]) => value));
}
