/** Reads a container or a service back into what starts a task like it. */
import type Docker from "dockerode";
import { LABELS, type Mount, type Owner } from "../../../stacks/names.ts";
import { ESCAPED_BRACES } from "../../../stacks/runtimes/escapes.ts";
import { SECRETS_DIRECTORY } from "../../../stacks/steps.ts";
import { ownedBy } from "../engine/containers.ts";
import { parseEnv } from "../engine/exec.ts";
import type { Service } from "../swarm/api.ts";
import type { Blueprint } from "./runtime.ts";

function volumesIn(mounts: readonly Docker.MountSettings[] = []): Mount<string>[] {
  return mounts
    .filter(({ Type }) => Type === "volume")
    .map(({ Source, Target, ReadOnly, VolumeOptions }) => ({
      ...{ volume: Source, target: Target },
      ...{ readOnly: ReadOnly, noCopy: VolumeOptions?.NoCopy },
    }));
}

export function ofContainer(details: Docker.ContainerInspectInfo): Blueprint {
  const { Config, HostConfig, Image, NetworkSettings } = details;
  return {
    image: Image,
    user: Config.User,
    capabilities: HostConfig.CapAdd ?? undefined,
    entrypoint: Config.Entrypoint ? [Config.Entrypoint].flat() : undefined,
    command: Config.Cmd ?? [],
    healthCommand: Config.Healthcheck?.Test?.slice(1),
    env: parseEnv(Config.Env),
    networks: Object.keys(NetworkSettings.Networks),
    mounts: volumesIn(HostConfig.Mounts ?? []),
    readOnly: HostConfig.ReadonlyRootfs ?? true,
    tmpfs: HostConfig.Tmpfs ?? {},
    memoryMb: (HostConfig.Memory ?? 0) / 2 ** 20,
  };
}

export async function ofService(docker: Docker, owner: Owner, service: Service): Promise<Blueprint> {
  const { ContainerSpec: spec, Networks = [], Resources } = service.Spec.TaskTemplate;
  const inMemory = (spec.Mounts ?? []).filter(({ Type }) => Type === "tmpfs");
  const networks = Networks.map(async ({ Target }) => (await docker.getNetwork(Target).inspect()).Name);
  return {
    image: spec.Image,
    user: spec.User ?? "",
    capabilities: spec.CapabilityAdd,
    entrypoint: spec.Command,
    command: spec.Args ?? [],
    healthCommand: (spec.Healthcheck as Docker.HealthConfig | undefined)?.Test?.slice(1),
    env: parseEnv(spec.Env?.map((entry) => entry.replaceAll(ESCAPED_BRACES, "{{"))),
    networks: await Promise.all(networks),
    mounts: [
      ...volumesIn(spec.Mounts),
      ...(spec.Secrets?.length ? await secretFiles(docker, owner, service) : []),
    ],
    readOnly: spec.ReadOnly ?? false,
    tmpfs: Object.fromEntries(inMemory.map(({ Target }) => [Target, "mode=1777"])),
    memoryMb: (Resources?.Limits?.MemoryBytes ?? 0) / 2 ** 20,
  };
}

/** Only a service can have Swarm's secrets. Its release wrote them to a volume too, for the migration. */
async function secretFiles(docker: Docker, owner: Owner, { CreatedAt }: Service): Promise<Mount<string>[]> {
  const { Volumes } = await docker.listVolumes({
    filters: { label: [...ownedBy(owner).label, LABELS.secrets] },
  });
  const age = (volume: object) =>
    Date.parse(CreatedAt) - Date.parse((volume as { CreatedAt: string }).CreatedAt);
  const newestFirst = (Volumes ?? []).sort((a, b) => age(a) - age(b));
  const found = newestFirst.find((volume) => age(volume) >= 0) ?? newestFirst[0];
  return found ? [{ volume: found.Name, target: SECRETS_DIRECTORY, readOnly: true }] : [];
}
