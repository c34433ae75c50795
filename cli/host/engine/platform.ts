/** Whether an engine can run an image's programs. */
import type Docker from "dockerode";
import type { StepContext } from "../../../stacks/steps.ts";
import { listNodes } from "../swarm/api.ts";
import { unlessMissing } from "./connect.ts";
import { listContainers } from "./containers.ts";

export interface Platform {
  readonly Os: string;
  readonly Architecture: string;
  readonly Variant?: string;
}

const ALSO_RUNS: Readonly<Record<string, string>> = { amd64: "386", arm64: "arm" };
/** Nodes, and some images, give the kernel's names. */
const SPELLINGS: Readonly<Record<string, string>> = { x86_64: "amd64", aarch64: "arm64" };

const spelled = ({ Architecture }: Platform) => SPELLINGS[Architecture] ?? Architecture;

export const platformName = (platform: Platform) => `${platform.Os}/${spelled(platform)}`;

export async function platformOf(docker: Docker): Promise<Platform> {
  const { Os, Arch } = await docker.version();
  return { Os, Architecture: Arch };
}

export function runsOn(image: Platform, host: Platform): boolean {
  // An image that was put together by hand may not say.
  if (!image.Os || !image.Architecture) return true;
  return image.Os === host.Os && [spelled(host), ALSO_RUNS[spelled(host)]].includes(spelled(image));
}

/** The engine's "platform" parameter. Older engines ignore it, and hold one platform for each name anyway. */
export function platformQuery({ Os, Architecture, Variant }: Platform): { platform: string } {
  return { platform: JSON.stringify({ os: Os, architecture: Architecture, variant: Variant }) };
}

/** Why the image cannot run here, if it cannot. */
export async function platformFault(
  docker: Docker,
  context: StepContext,
  name: string,
  image: Platform,
): Promise<string | undefined> {
  const host = await platformOf(docker);
  if (runsOn(image, host) || (await runsAnyway(docker, context, image))) return undefined;
  const wanted = platformName(host);
  return `${name} is built for ${platformName(image)}, and the host is ${wanted}, so it was not deployed. Build it with "docker build --platform ${wanted}", or name an image that is made for ${wanted}.`;
}

/** For an image that is on the engine, by its name or its ID. */
export async function pulledPlatformFault(docker: Docker, context: StepContext, reference: string) {
  const image = await unlessMissing(docker.getImage(reference).inspect());
  const name = (reference === image?.Id && image.RepoTags?.[0]) || reference;
  return image && platformFault(docker, context, name, image);
}

/** An engine does not say what it emulates, but Docker Desktop always does, and a running container proves it. */
async function runsAnyway(docker: Docker, { owner, swarm }: StepContext, image: Platform): Promise<boolean> {
  if ((await docker.info()).OperatingSystem === "Docker Desktop") return true;
  const healthy = (await listContainers(docker, owner)).filter(({ Status }) => Status.includes("(healthy)"));
  const running = await Promise.all(
    healthy.map(({ ImageID }) => unlessMissing(docker.getImage(ImageID).inspect())),
  );
  const nodes = (swarm ? await listNodes(docker) : []).map(({ Description: { Platform } }) => ({
    Os: Platform.OS,
    Architecture: Platform.Architecture,
  }));
  return [...running, ...nodes].some((each) => each && platformName(each) === platformName(image));
}
