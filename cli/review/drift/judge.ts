import { VALKEY_CONFIG_VARIABLE } from "../../../valkey/scripts.ts";
import {
  type ContainerState,
  type Deployed,
  deployedSecrets,
  serviceVariables,
  variablesOf,
} from "../../project/terraform/deployed.ts";
import { masker } from "../../terminal/mask.ts";
import { containerDrift, roleInState } from "./containers.ts";
import { certificateDrift, routesDrift } from "./edge.ts";
import { type Drift, type Mismatch, mismatch } from "./kinds.ts";
import type { Live, LiveContainer } from "./live.ts";
import { serviceDrift, swarmDrift } from "./services.ts";
import { postgresDrift, valkeyDrift } from "./stores.ts";
import { neighbourDrift, resourceDrift } from "./surroundings.ts";

/** Every way in which the host differs from what was deployed, with secrets masked. */
export function judgeDrift(deployed: Deployed, live: Live): Drift[] {
  const { unsettled, environment } = deployed;
  // After a failed release, the state's replicas are not the ones that serve.
  const isJudged = ({ attributes }: { attributes: Pick<ContainerState, "labels"> }) =>
    unsettled.length === 0 || !["app", "worker"].includes(roleInState(attributes) ?? "");
  const unfinished = mismatch(
    "unfinished-deploy",
    "last deploy",
    "finished",
    `stopped at ${unsettled.join(", ")}`,
  );
  const all: Drift[] = [
    ...(unsettled.length > 0 ? [{ ...unfinished, subject: environment.name }] : []),
    ...deployed.containers.filter(isJudged).flatMap(({ address: resource, attributes }) => {
      const container = live.containers.get(attributes.id);
      return [
        ...containerDrift(attributes, container, deployed),
        ...(container ? insideDrift(variablesOf(attributes.env), container, deployed, live.now) : []),
      ].map((found) => ({ ...found, subject: attributes.name, resource }));
    }),
    ...deployed.services.filter(isJudged).flatMap(({ address: resource, attributes }) => {
      const service = live.services.get(attributes.id);
      const env = serviceVariables(attributes);
      return [
        ...serviceDrift(attributes, service, deployed),
        ...(service?.containers ?? []).flatMap((each) => [...insideDrift(env, each, deployed, live.now)]),
      ].map((found) => ({ ...found, subject: attributes.name, resource }));
    }),
    ...swarmDrift(deployed, live),
    ...resourceDrift(deployed, live),
    ...neighbourDrift(deployed, live),
  ];
  const mask = masker(deployedSecrets(deployed));
  return all.map((found) => ({ ...found, expected: mask(found.expected), actual: mask(found.actual) }));
}

function* insideDrift(
  env: ReadonlyMap<string, string>,
  live: LiveContainer,
  { routes }: Deployed,
  now: number,
): Generator<Mismatch> {
  const { edge, valkey, postgres, fault, info } = live;
  if (fault) yield mismatch("not-answering", "live settings", "readable", fault);
  if (edge && routes) yield* routesDrift(routes, edge);
  if (edge) yield* certificateDrift(edge, now - Date.parse(info.State.StartedAt));
  if (valkey) yield* valkeyDrift(env.get(VALKEY_CONFIG_VARIABLE) ?? "", valkey);
  if (postgres) yield* postgresDrift(env.get("POSTGRES_ACCESS") ?? "", postgres);
}
