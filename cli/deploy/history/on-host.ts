/** The releases that a host runs, whether or not its record knows them. */
import type Docker from "dockerode";
import { isRouted } from "../../../stacks/components/index.ts";
import { LABELS, type Owner } from "../../../stacks/names.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { listContainers, nameOf, ownedBy } from "../../host/engine/containers.ts";
import { isKeptTag } from "../../host/history/kept-images.ts";
import type { Entry } from "../../host/history/ledger.ts";
import { listServices, SERVICE_LABEL, type Service } from "../../host/swarm/api.ts";

/** One of the app's containers, or on a swarm its service. */
export interface Found {
  readonly name: string;
  readonly release: string;
  readonly at: string;
  /** An ID, or a service's reference. */
  readonly image: string;
}

/** Both, since the deploy may be moving between one host and a swarm. */
export async function findReleases(docker: Docker, owner: Owner): Promise<Found[]> {
  const [containers, services = []] = await Promise.all([
    listContainers(docker, owner, isRouted),
    listServices(docker, ownedBy(owner)).catch(unlessStatus(503)),
  ]);
  const found = (name: string, labels: Record<string, string>, created: string | number, image: string) => {
    const release = labels[LABELS.release];
    return release ? [{ name, release, image, at: new Date(created).toISOString() }] : [];
  };
  return [
    ...containers
      .filter(({ Labels }) => !Labels[SERVICE_LABEL])
      .flatMap((each) => found(nameOf(each), each.Labels, each.Created * 1000, each.ImageID)),
    ...(services as (Service & { CreatedAt: string })[])
      .filter(({ Spec }) => isRouted(Spec.Labels[LABELS.role]))
      .flatMap(({ Spec, CreatedAt }) =>
        found(Spec.Name, Spec.Labels, CreatedAt, Spec.TaskTemplate.ContainerSpec.Image),
      ),
  ];
}

/** As much as the host can say of a release that an earlier firsthop deployed. */
export async function entryOf(docker: Docker, { release, at, image }: Found): Promise<Entry> {
  const details = await unlessMissing(docker.getImage(image).inspect());
  const imageId = details?.Id ?? image;
  const reference = image === imageId && details ? undefined : image;
  const tag = details?.RepoTags?.find((name) => !isKeptTag(name));
  return {
    ...{ id: release.slice(0, 8), release, at, imageId, reference },
    image: reference?.replace(/(:[^/:@]+)@.*/, "$1") ?? tag ?? imageId,
    outcome: "interrupted",
    isRollback: false,
  };
}
