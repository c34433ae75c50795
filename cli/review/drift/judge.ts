import { masker } from "../../../agent/mask.ts";
import { isEdge, isRelease } from "../../../stacks/components/index.ts";
import {
  type Deployed,
  deployedSecrets,
  isContainer,
  roleInState,
  variablesInState,
} from "../../project/terraform/deployed.ts";
import { containerDrift } from "./containers.ts";
import { joinedDrift, unreachedGuests, withoutGuests } from "./guests.ts";
import { type Drift, mismatch } from "./kinds.ts";
import { containersOf, type Live } from "./live.ts";
import { neighbourDrift } from "./neighbours.ts";
import { insideDrift } from "./servers.ts";
import { serviceDrift } from "./services.ts";
import { nodeDrift, resourceDrift } from "./surroundings.ts";

/** Every way in which the host differs from what was deployed, with secrets masked. */
export function judgeDrift(deployed: Deployed, live: Live): Drift[] {
  const mask = masker(deployedSecrets(deployed));
  return [
    ...unitDrift(deployed, live),
    ...joinedDrift(deployed, live),
    ...nodeDrift(deployed, live),
    ...resourceDrift(deployed, live),
    ...neighbourDrift(deployed, live),
  ].map((found) => ({ ...found, expected: mask(found.expected), actual: mask(found.actual) }));
}

function* unitDrift(deployed: Deployed, live: Live): Generator<Drift> {
  const { unsettled, environment, containers, services } = deployed;
  if (unsettled.length > 0) {
    const actual = `stopped at ${unsettled.join(", ")}`;
    yield { ...mismatch("unfinished-deploy", "last deploy", "finished", actual), subject: environment.name };
  }
  for (const { address: resource, attributes: state } of [...containers, ...services]) {
    // After a failed release, the state's replicas are not the ones that serve.
    if (unsettled.length > 0 && isRelease(roleInState(state))) continue;
    const [role, container] = [roleInState(state), live.containers.get(state.id)];
    const edge = isEdge(role) ? container : undefined;
    const found = isContainer(state)
      ? [...containerDrift(state, edge ? withoutGuests(edge, live, deployed) : container, deployed)]
      : [...serviceDrift(state, live.services.get(state.id), deployed)];
    if (edge) found.push(...unreachedGuests(edge, live, deployed));
    for (const each of containersOf(live, state.id))
      found.push(...insideDrift(role, variablesInState(state), each, deployed, live.now));
    yield* found.map((each) => ({ ...each, subject: state.name, resource }));
  }
}
