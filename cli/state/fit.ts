/** Whether a state is the one that describes the host. Terraform itself would believe any. */
import { isEdge, isServer } from "../../stacks/components/index.ts";
import { LABELS, type Owner } from "../../stacks/names.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import type { Runtime, Unit } from "../host/runtimes/runtime.ts";
import type { Stack } from "../project/project.ts";
import { labelsInState, readDeployed, type UnitState } from "../project/terraform/deployed.ts";
import { hasRealResources, instancesOf, knownIds, type State } from "../project/terraform/state.ts";
import { Failure } from "../terminal/failure.ts";
import { type FoundState, whereIs } from "./find.ts";

/** A state of another environment would plan to replace that one's volumes. */
export function refuseForeignState(stack: Required<Stack>, state: State): void {
  const labels = instancesOf<UnitState>(state, "docker_volume").map(({ attributes }) =>
    labelsInState(attributes),
  );
  const recorded =
    readDeployed(state)?.environment.id ?? labels.map((each) => each[LABELS.environment]).find(Boolean);
  if (recorded === undefined || recorded === stack.id) return;
  throw new Failure(
    `The state ${whereIs(stack)} is that of ${recorded}, not of ${stack.id}, so nothing was changed. Give ${stack.id} a backend of its own, or none.`,
  );
}

/** An empty or older state would plan to create what is running, and the deploy would remove that first. */
export async function refuseUnfitState(
  stack: Required<Stack>,
  runtime: Runtime,
  { state, record }: FoundState,
): Promise<void> {
  refuseForeignState(stack, state);
  const { id, environment } = stack;
  const known = knownIds(state);
  const units = await runtime.units();
  // A host that 0.2.0 deployed has no record of what its state knew.
  const isExpected = ({ Id, role }: Unit) =>
    record?.units.includes(Id) ?? (isServer(role) || !hasRealResources(state));
  const lacking = units.filter((unit) => isExpected(unit) && !known.includes(unit.Id));
  const entries = lacking.length > 0 ? await servingUnits(runtime, environment) : [];
  if (entries.length === 0) return;
  const fault = hasRealResources(state)
    ? `The state ${whereIs(stack)} is older than the last deploy of ${id}: it does not know ${lacking.map(({ name }) => name).join(", ")}. Put the newest state back.`
    : `${environment.name} is already serving on this engine, and this state does not know it. Deploy once from the checkout or with the backend that has its state, or give this environment another name.`;
  throw new Failure(
    `${fault} If that state is lost, run "${runtime.stopCommand} ${entries.join(" ")}" on the host and deploy again; the data is kept. Nothing was changed.`,
  );
}

/** The names of what must stop for the environment not to be serving. A guest has no edge of its own. */
export async function servingUnits(runtime: Runtime, owner: Owner): Promise<string[]> {
  const [edge] = await runningEdges(await runtime.edgeEngines(), owner);
  const routes = edge ? await readRoutesFile(edge, owner) : "";
  if (!routes) return [];
  const isEntry = ({ name, role, addresses }: Unit) =>
    owner.join ? routes.includes(name) && addresses.length > 0 : isEdge(role);
  return (await runtime.units()).filter(isEntry).map(({ name }) => name);
}
