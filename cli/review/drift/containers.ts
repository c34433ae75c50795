import { LABELS } from "../../../stacks/names.ts";
import type { ContainerState, Deployed } from "../../project/terraform/deployed.ts";
import { without } from "../differences.ts";
import { type Mismatch, mismatch } from "./kinds.ts";
import type { LiveContainer } from "./live.ts";
import { fixedSettings, updatableSettings } from "./settings.ts";

const short = (id: string) => id.slice(0, 12);

/** Undefined for a container of the user's own. */
export function roleInState(state: Pick<ContainerState, "labels">): string | undefined {
  return state.labels?.find(({ label }) => label === LABELS.role)?.value;
}

export function* containerDrift(
  state: ContainerState,
  live: LiveContainer | undefined,
  deployed: Deployed,
): Generator<Mismatch> {
  const isOurs = roleInState(state) !== undefined;
  const shouldRun =
    state.start !== false && (state.must_run === true || /^(always|unless)/.test(String(state.restart)));
  if (!live) {
    if (!state.rm) yield mismatch("container-missing", "container", "present", "missing");
    return;
  }
  const { Id, Name, State } = live.info;
  if (Id !== state.id) yield mismatch("container-replaced", "ID", short(state.id), short(Id));
  if (Name !== `/${state.name}`) yield mismatch("container-renamed", "name", state.name, Name.slice(1));
  if (State.Paused) yield mismatch("container-paused", "state", "running", "paused");
  else if (State.Status !== "running") {
    if (shouldRun)
      yield mismatch(
        "container-stopped",
        "state",
        "running",
        `${State.Status} (exit code ${State.ExitCode})`,
      );
  } else if (State.Health?.Status === "unhealthy")
    yield mismatch("container-unhealthy", "health", "healthy", "unhealthy");

  yield* updatableSettings(state, live);
  // A user's own container may use settings that the state spells differently from the engine.
  if (isOurs || Id !== state.id) yield* fixedSettings(state, live, deployed.environment);
  yield* memberships(state, live, deployed);
  const uploaded = state.upload?.map(({ file }) => file) ?? [];
  for (const path of isOurs ? without(live.changedFiles, uploaded) : []) {
    yield mismatch("container-files", path, "as in the image", "changed or deleted");
  }
}

function* memberships(
  state: ContainerState,
  { info }: LiveContainer,
  { networks }: Deployed,
): Generator<Mismatch> {
  const joined = new Map(Object.entries(info.NetworkSettings.Networks ?? {}));
  const wanted = state.networks_advanced ?? [];
  for (const { name: reference, aliases } of wanted) {
    const name =
      networks.find(({ attributes }) => attributes.id === reference)?.attributes.name ??
      [...joined].find(([, { NetworkID }]) => NetworkID === reference)?.[0] ??
      reference;
    const endpoint = joined.get(name);
    joined.delete(name);
    if (!endpoint) {
      yield mismatch("network-detached", name, "attached", "detached");
      continue;
    }
    // The engine adds the container's own names.
    const given = without<string>(endpoint.Aliases ?? [], [
      short(info.Id),
      info.Name.slice(1),
      info.Config.Hostname,
    ]);
    const expected = without(aliases ?? [], [state.name, info.Config.Hostname]);
    if (given.toSorted().join() !== expected.toSorted().join())
      yield mismatch("network-alias", name, expected, given);
  }
  if (wanted.length === 0) joined.delete(String(state.network_mode).replace(/^default$/, "bridge"));
  for (const name of joined.keys()) yield mismatch("network-attached", name, "detached", "attached");
}
