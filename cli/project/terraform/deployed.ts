/** What was deployed, as Terraform's state has it. */

import { CONFIG_VARIABLE } from "../../../agent/config.ts";
import { HEALTH_VARIABLE } from "../../../agent/health/config.ts";
import { describedVariables, secretVariableNames } from "../../../stacks/components/variables.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { isSecretVariable } from "../../../stacks/invariants/secrets.ts";
import { nested } from "../../../stacks/invariants/service-view.ts";
import { LABELS } from "../../../stacks/names.ts";
import { type DescriptionRecord, RECORD_ADDRESS, readRecord } from "../../../stacks/record.ts";
import { copyName, isTemplateName } from "../../../stacks/runtimes/template.ts";
import { SCHEDULE_VARIABLES } from "../../../stacks/schedules/component.ts";
import { assignment, at } from "../../../stacks/terraform/templates.ts";
import type { Routes } from "../../../traefik/routes.ts";
import { type Instance, instancesOf, type State } from "./state.ts";

type List<T> = readonly T[] | null;

/** A container or a service. */
export interface UnitState {
  readonly id: string;
  readonly name: string;
  readonly labels: List<{ label: string; value: string }>;
  readonly [attribute: string]: unknown;
}

export interface ContainerState extends UnitState {
  readonly image: string;
  readonly env: List<string>;
  readonly networks_advanced: List<{ name: string; aliases: List<string> }>;
  readonly ports: List<{ ip: string; external: number; internal: number; protocol: string }>;
  readonly mounts: List<{ type: string; source: string; target: string; read_only: boolean | null }>;
  readonly volumes: List<{
    volume_name: string;
    host_path: string;
    container_path: string;
    read_only: boolean;
  }>;
  readonly capabilities: List<{ add: List<string>; drop: List<string> }>;
  readonly healthcheck: List<{ test: readonly string[] }>;
  readonly devices: List<{ host_path: string }>;
  readonly host: List<{ host: string; ip: string }>;
  readonly upload: List<{ file: string }>;
}

export interface Deployed {
  readonly environment: Environment;
  readonly digests: DescriptionRecord["digests"];
  readonly rollback?: DescriptionRecord["rollback"];
  readonly containers: readonly Instance<ContainerState>[];
  readonly services: readonly Instance<UnitState>[];
  readonly networks: readonly Instance<{ id: string; name: string; internal: boolean }>[];
  readonly volumes: readonly Instance<{ name: string }>[];
  readonly images: readonly Instance<{ name: string; image_id: string }>[];
  /** Absent after a deploy that did not finish. */
  readonly routes?: Routes;
  /** What such a deploy left half done. */
  readonly unsettled: readonly string[];
  /** Resources of other providers. */
  readonly others: readonly string[];
}

const KNOWN_TYPES = [
  "docker_container",
  "docker_service",
  "docker_secret",
  "docker_network",
  "docker_volume",
  "docker_image",
  "terraform_data",
];
const PLAIN_VARIABLES = [
  "CLIENT_IP_HEADER",
  "RATE_LIMITS",
  "BETTER_AUTH_URL",
  "PORT",
  "HOSTNAME",
  "NODE_ENV",
  "GOMEMLIMIT",
  "GOMAXPROCS",
  "RESTIC_REPOSITORY",
  "RESTIC_CACHE_DIR",
  "TMPDIR",
  CONFIG_VARIABLE,
  HEALTH_VARIABLE,
  ...Object.values(SCHEDULE_VARIABLES),
];

/** Undefined until a deploy has finished. */
export function readDeployed(state: State): Deployed | undefined {
  const steps = new Map(instancesOf(state, "terraform_data").map((step) => [step.address, step]));
  const record = at(steps.get(RECORD_ADDRESS)?.attributes, "input", "value") as DescriptionRecord | undefined;
  if (!record) return undefined;
  const types = new Set(state.resources?.map(({ type }) => type));
  const all = [...types].flatMap((type) => instancesOf(state, type).map((each) => ({ ...each, type })));
  const routes = at(steps.get("terraform_data.switch")?.attributes, "triggers_replace", "value", "routes");
  const unsettled = [
    ...all.filter((each) => each.unsettled).map(({ address }) => address),
    ...(routes ? [] : ["terraform_data.switch"]),
  ];
  return {
    environment: readRecord(record),
    digests: record.digests,
    rollback: record.rollback,
    containers: instancesOf<ContainerState>(state, "docker_container").map(asItRuns),
    services: instancesOf(state, "docker_service"),
    networks: instancesOf(state, "docker_network"),
    volumes: instancesOf(state, "docker_volume"),
    images: instancesOf(state, "docker_image"),
    routes: unsettled.length === 0 ? JSON.parse(String(routes)) : undefined,
    unsettled: [...new Set(unsettled)],
    others: all.filter(({ type }) => !KNOWN_TYPES.includes(type)).map(({ address }) => address),
  };
}

/** A template describes its copy, which is started. */
function asItRuns(container: Instance<ContainerState>): Instance<ContainerState> {
  const { attributes } = container;
  if (!roleInState(attributes) || !isTemplateName(attributes.name)) return container;
  return { ...container, attributes: { ...attributes, name: copyName(attributes.name), start: true } };
}

export function variablesOf(env: List<string> | undefined): Map<string, string> {
  return new Map((env ?? []).map(assignment));
}

export const isContainer = (unit: UnitState): unit is ContainerState => !("task_spec" in unit);

export function variablesInState(unit: UnitState): Map<string, string> {
  if (isContainer(unit)) return variablesOf(unit.env);
  return new Map(Object.entries(nested(unit, "task_spec", "container_spec").env ?? {}));
}

/** The value that one of firsthop's own containers was given, if any has the variable. */
export function deployedVariable({ containers, services }: Deployed, name: string): string | undefined {
  const own = [...containers, ...services].map(({ attributes }) => attributes).filter(roleInState);
  return own.map((unit) => variablesInState(unit).get(name)).find(Boolean);
}

export function labelsInState({ labels }: UnitState): Record<string, string> {
  return Object.fromEntries((labels ?? []).map(({ label, value }) => [label, value]));
}

/** Undefined for one of the user's own. */
export function roleInState(unit: UnitState): string | undefined {
  return labelsInState(unit)[LABELS.role];
}

export function nameOfNetwork({ networks }: Deployed, id: string): string | undefined {
  return networks.find(({ attributes }) => attributes.id === id)?.attributes.name;
}

/** Only what the description gives in the clear may be shown. */
export function isPlainVariable(environment: Environment, name: string): boolean {
  const uses = describedVariables(environment).filter(([other]) => other === name);
  return uses.length > 0 ? uses.every(([, isPlain]) => isPlain) : PLAIN_VARIABLES.includes(name);
}

/** Every value in the state that a report must mask. */
export function deployedSecrets({ containers, services, environment, routes }: Deployed): string[] {
  const secretNames = secretVariableNames(environment);
  const values = [...containers, ...services]
    .flatMap(({ attributes }) => [...variablesInState(attributes)])
    .filter(([name, value]) => secretNames.includes(name) || isSecretVariable(name, value))
    .map(([, value]) => value);
  return [...values, ...(routes?.tls?.certificates ?? []).map(({ keyFile }) => keyFile)];
}
