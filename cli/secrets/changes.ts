/** Which secrets a deploy would change, and whether that undoes a rotation. Only salted versions are compared or kept. */

import type { DataRisk } from "../../stacks/description/data-loss.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { generatedSecretNames, madeUpSecretNames, secretNames } from "../../stacks/secrets/names.ts";
import { generatedValue, seedResourceOf, VERSIONS_RESOURCE, versionOf } from "../../stacks/secrets/seed.ts";
import { at } from "../../stacks/terraform/templates.ts";
import { deployedVariable, readDeployed } from "../project/terraform/deployed.ts";
import { dataResource, type State } from "../project/terraform/state.ts";
import { without } from "../review/differences.ts";
import { Failure } from "../terminal/failure.ts";
import type { SecretReader, Variables } from "./read.ts";

const REVERT_VARIABLE = "FIRSTHOP_REVERT_SECRETS";
/** For each secret. */
const MOST_RETIRED = 20;

type Retired = Readonly<Record<string, readonly string[]>>;

export interface SecretChange {
  readonly name: string;
  /** Why it looks like a mistake, if it does. */
  readonly suspicion?: "retired" | "missing" | undefined;
}

const LOSSES: Readonly<Record<string, string>> = {
  BETTER_AUTH_SECRET:
    "signs everyone out, and what Better Auth encrypted with the old one, such as two-factor secrets, can no longer be read",
  RATE_LIMIT_SECRET: "forgets every known device, and each account's counters and lockout",
};

function versionsIn(state: State): Readonly<Record<string, string>> {
  return (at(dataResource(state, VERSIONS_RESOURCE), "input", "value") ?? {}) as Record<string, string>;
}

export function secretChanges(
  environment: Environment,
  state: State,
  retired: Retired = {},
  given: SecretReader,
): SecretChange[] {
  const deployed = readDeployed(state);
  if (!deployed) return [];
  const seed = String(
    at(dataResource(state, seedResourceOf(environment)), "triggers_replace", "value", "seed"),
  );
  const versions = versionsIn(state);
  const hasVersions = dataResource(state, VERSIONS_RESOURCE) !== undefined;
  const names = without(secretNames(environment), madeUpSecretNames(environment));
  return names.flatMap((name): SecretChange[] => {
    const isGenerated = !given(name) && generatedSecretNames(environment).includes(name);
    const value = isGenerated ? generatedValue(seed, name) : given(name);
    // Terraform refuses a missing one itself.
    if (!value || !secretNames(deployed.environment).includes(name)) return [];
    const version = versionOf(seed, name, value);
    // A state of 0.2.0 has no versions, and no generated secret. Its containers have most of the values, but only a hash of EDGE_SECRET.
    const inContainers = name === "EDGE_SECRET" ? undefined : deployedVariable(deployed, name);
    const isSame = hasVersions
      ? versions[name] === version
      : !isGenerated && [undefined, value.normalize()].includes(inContainers);
    if (isSame) return [];
    return [
      { name, suspicion: isGenerated ? "missing" : retired[name]?.includes(version) ? "retired" : undefined },
    ];
  });
}

/** A teammate's older file, or a CI job without the secrets, would otherwise undo a rotation unasked. */
export function refuseStaleSecrets(id: string, changes: readonly SecretChange[], variables: Variables): void {
  const meant = (variables[REVERT_VARIABLE] ?? "").toUpperCase().split(/[\s,]+/);
  const stale = changes.filter(({ name, suspicion }) => suspicion && !meant.includes(name.toUpperCase()));
  if (stale.length === 0) return;
  const causes = stale.map(({ name, suspicion }) =>
    suspicion === "retired"
      ? `${name} has a value here that ${id} has since replaced.`
      : `${name} was given to the last deploy of ${id}, and is missing here.`,
  );
  throw new Failure(
    [
      ...causes,
      `Nothing was changed. Get the current secrets. If you mean this, set ${REVERT_VARIABLE}=${stale.map(({ name }) => name).join(",")} for one deploy.`,
    ].join("\n"),
  );
}

export function secretRisks(changes: readonly SecretChange[]): DataRisk[] {
  return changes
    .filter(({ name }) => Object.hasOwn(LOSSES, name))
    .map(({ name }) => ({
      name: `secrets.${name}`,
      text: `a new \`${name}\` ${LOSSES[name]}`,
      isSilent: true,
    }));
}

/** Adds the versions that `before` had and `after` has not. One that is in use again is no longer retired. */
export function withRetired(retired: Retired = {}, before: State, after: State): Retired {
  const earlier = versionsIn(before);
  const changed = Object.entries(versionsIn(after)).map(([name, version]) => {
    const all = new Set([earlier[name] ?? version, ...(retired[name] ?? [])]);
    all.delete(version);
    return [name, [...all].slice(0, MOST_RETIRED)];
  });
  return { ...retired, ...Object.fromEntries(changed) };
}
