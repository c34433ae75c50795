import { isFileMount } from "../components/files.ts";
import { mayLose, mayLoseSomeFiles } from "../description/data-loss.ts";
import { dockerName, FILE_VOLUMES } from "../names.ts";
import { reachedFrom } from "../terraform/graph.ts";
import { at, blocks, isOn, isTrue } from "../terraform/templates.ts";
import type { Violation } from "./codes.ts";
import type { ContainerBlock, StackView } from "./stack.ts";

export function* data(stack: StackView): Generator<Violation> {
  yield* storesKeepData(stack);
  yield* filesAreKept(stack);
  const stateful = [...stack.containers.values()].filter(
    (container) => container.component?.kind.data || writtenVolumes(container).length > 0,
  );
  const isExclusive = (container: ContainerBlock) =>
    !writtenVolumes(container).every(sharedBy(stack, container));
  yield* oneWriterEach(stack, stateful);
  yield* removedBeforeReplaced(
    stack,
    stateful.filter((container) => container.component?.kind.data || isExclusive(container)),
  );
}

/** A release's containers are made to share the volumes that the description gives them. */
function sharedBy({ environment }: StackView, { component }: ContainerBlock) {
  const given = component?.kind.lifecycle === "release" ? component.workload.mounts : [];
  const names = given
    .filter(({ readOnly }) => !readOnly)
    .flatMap(({ volume }) => [dockerName(environment, volume), `docker_volume.${volume}`]);
  return (volume: string) => names.includes(volume);
}

function writtenVolumes({ mounts }: ContainerBlock): string[] {
  return mounts.filter(({ isVolume, readOnly }) => isVolume && !readOnly).map(({ source }) => source);
}

function lifecycle(block: unknown, setting: string): unknown {
  return blocks(at(block, "lifecycle"))[0]?.[setting];
}

function* storesKeepData(stack: StackView): Generator<Violation> {
  const code = "data-not-kept";
  for (const container of stack.containers.values()) {
    const { address: resource, component } = container;
    const { directory, variable = "" } = component?.kind.data ?? {};
    if (!directory) continue;
    const isInside = (path: string) => `${path}/`.startsWith(`${directory}/`);
    const [volume, ...others] = container.mounts.filter(({ target }) => isInside(target));
    const place = container.env.get(variable) ?? directory;
    // A folder that its workload keeps in memory is unused, unless the data is moved there.
    const isUnused = (path: string) =>
      component?.workload.writable?.includes(path) && !`${place}/`.startsWith(`${path}/`);
    const covering = others.filter(({ target }) => !isUnused(target));
    const isInMemory = Object.keys(container.block.tmpfs ?? {}).some(
      (path) => isInside(path) && !isUnused(path),
    );
    const isMoved = !isInside(place);
    if (!volume?.isVolume || volume.target !== directory || covering.length > 0 || isInMemory || isMoved) {
      yield { code, resource, problem: `Its data is not on one named volume at ${directory}.` };
    } else if (stack.graph.has(volume.source)) {
      const block = stack.block(volume.source);
      if (at(block, "driver_opts", "type") === "tmpfs") {
        yield { code, resource: volume.source, problem: "The volume is in memory." };
      } else if (
        !mayLose(stack.environment, component?.kind.role ?? "") &&
        !isTrue(lifecycle(block, "prevent_destroy"))
      ) {
        yield { code, resource: volume.source, problem: "The volume lacks prevent_destroy." };
      }
    }
  }
}

function* filesAreKept({ containers, environment, block }: StackView): Generator<Violation> {
  const code = "data-not-kept";
  const declared = block(`docker_volume.${FILE_VOLUMES}`);
  let hasFiles = false;
  for (const { address: resource, component, mounts, block } of containers.values()) {
    for (const { volume, target } of component?.workload.mounts.filter(isFileMount) ?? []) {
      hasFiles = true;
      const [mount, ...covering] = mounts.filter((each) => each.target === target);
      const isMounted = mount?.isVolume && mount.source === dockerName(environment, volume);
      if (
        !isMounted ||
        covering.length > 0 ||
        at(block, "tmpfs", target) ||
        !at(declared, "for_each", volume)
      )
        yield { code, resource, problem: `${target} is not on its volume, ${volume}.` };
    }
  }
  const resource = `docker_volume.${FILE_VOLUMES}`;
  if (!hasFiles) return;
  if (at(declared, "driver_opts", "type") === "tmpfs")
    yield { code, resource, problem: "The volumes are in memory." };
  else if (!mayLoseSomeFiles(environment) && !isTrue(lifecycle(declared, "prevent_destroy")))
    yield { code, resource, problem: "The volumes lack prevent_destroy." };
}

function* oneWriterEach(stack: StackView, stateful: readonly ContainerBlock[]): Generator<Violation> {
  const code = "shared-volume";
  for (const container of stateful) {
    const { address: resource, block } = container;
    const isRepeated = isOn(block.for_each) || !(Number(block.count ?? 1) <= 1);
    const isPerInstance = /\b(count\.index|each\.(key|value))\b/.test(
      JSON.stringify([block.mounts, block.volumes]),
    );
    for (const volume of writtenVolumes(container)) {
      const isShared = (each: ContainerBlock) => sharedBy(stack, each)(volume);
      const other = stateful.find(
        (each) =>
          each !== container &&
          writtenVolumes(each).includes(volume) &&
          !(isShared(each) && isShared(container)),
      );
      if (other) yield { code, resource, problem: `It writes to ${volume}, and so does ${other.address}.` };
      else if (isRepeated && !isPerInstance && !isShared(container)) {
        yield { code, resource, problem: `Each of its instances writes to ${volume}.` };
      }
    }
  }
}

/** Terraform passes create_before_destroy on to all that a resource depends on. */
function* removedBeforeReplaced(
  { graph }: StackView,
  stateful: readonly ContainerBlock[],
): Generator<Violation> {
  const origins = [...graph]
    .filter(([, block]) => isOn(lifecycle(block, "create_before_destroy")))
    .map(([address, block]) => ({ address, reached: reachedFrom(graph, block) }));
  for (const { address: resource } of stateful) {
    const origin = origins.find(({ address, reached }) => address === resource || reached.has(resource));
    if (!origin) continue;
    const cause = origin.address === resource ? "" : `, because ${origin.address} is and depends on it`;
    yield { code: "create-before-destroy", resource, problem: `It is create-before-destroy${cause}.` };
  }
}
