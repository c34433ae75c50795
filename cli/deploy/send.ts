/** Brings an image from the deploying machine's engine to the environment's, over the connection to it. */

import { rmSync } from "node:fs";
import type Docker from "dockerode";
import { size } from "../../agent/text.ts";
import { builtImageName } from "../../stacks/components/app.ts";
import { hostOf } from "../../stacks/engine/address.ts";
import { currentContext } from "../../stacks/engine/docker-config.ts";
import { fingerprintOf, notOnThisMachine } from "../../stacks/engine/own-image.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { connect, unlessMissing, unlessStatus } from "../host/engine/connect.ts";
import { loadImage, saveImage, shipmentOf } from "../host/engine/image-archive.ts";
import { request } from "../host/engine/images.ts";
import { platformFault, platformOf, platformQuery, runsOn } from "../host/engine/platform.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";
import { checkRoom } from "./room.ts";

/** In the stack's folder, as a temporary one may be in memory. The next deploy replaces what a killed one left. */
const ARCHIVE = ".terraform/firsthop-image.tar";

type Image = Docker.ImageInspectInfo;

export interface OwnImage {
  readonly own: Docker;
  /** For the host's platform, if it is there for several. */
  readonly image: Image;
  /** As a synth sees it. */
  readonly fingerprint: string;
}

export async function send(deploy: Deploy, input: StepInput<"send">): Promise<void> {
  const found = await findOwnImage(deploy.docker, input.image);
  if (found.fingerprint !== input.fingerprint) {
    throw new Failure(`${input.image} has changed on this machine since the plan was made. Deploy again.`);
  }
  await deliver(deploy, input, input.image, found);
}

export async function ownEngine(): Promise<Docker> {
  const engine = { dockerContext: currentContext(), sshOptions: ["-o", "BatchMode=yes"] };
  return connect(engine).catch(() => {
    throw new Failure(
      `app.send needs this machine's own Docker, and none answers at ${hostOf(engine)}. Start it, see what "docker info" says, or turn app.send off (in a workflow, FIRSTHOP_SEND).`,
    );
  });
}

export async function findOwnImage(host: Docker, name: string, engine?: Docker): Promise<OwnImage> {
  const own = engine ?? (await ownEngine());
  const [usual, platform] = await Promise.all([
    unlessMissing(own.getImage(name).inspect()),
    platformOf(host),
  ]);
  if (!usual) throw new Failure(notOnThisMachine(name, "no such image"));
  const forHost = { method: "GET", path: `/images/${name}/json?`, options: platformQuery(platform) };
  const fitting = runsOn(usual, platform) ? usual : await request<Image>(own, forHost).catch(() => usual);
  // An archive is asked for by the ID of the whole.
  return { own, image: { ...fitting, Id: usual.Id }, fingerprint: fingerprintOf(usual) };
}

/** On the host it gets a build's tag and no other, so it comes and goes as a built image does. */
export async function deliver(
  deploy: Deploy,
  input: Omit<StepInput<"send">, "image" | "fingerprint">,
  name: string,
  found: OwnImage,
): Promise<void> {
  const { docker } = deploy;
  const fault = await platformFault(docker, input, name, found.image);
  if (fault) throw new Failure(fault);
  const listed = await docker.listImages();
  const inspected = await Promise.all(listed.map(({ Id }) => unlessMissing(docker.getImage(Id).inspect())));
  const present = inspected.filter((each) => each !== undefined);
  const fingerprint = fingerprintOf(found.image);
  const same = present.find((each) => fingerprintOf(each) === fingerprint);
  if (same) log(`The host has ${name} already`);
  const id = same?.Id ?? (await transfer(deploy, name, found, present));
  await docker.getImage(id).tag({ repo: builtImageName(input.owner), tag: input.id });
}

async function transfer(
  deploy: Deploy,
  name: string,
  { own, image }: OwnImage,
  present: readonly Image[],
): Promise<string> {
  const { docker } = deploy;
  const archive = deploy.path(ARCHIVE);
  try {
    await saveImage(own, image, archive).catch((error: Error) => {
      throw new Failure(
        `This machine's Docker could not save ${name} (${error.message.trim()}). Check this machine's free space, and that "docker save" works.`,
      );
    });
    const layers = image.RootFS.Layers ?? [];
    const load = (held: number) => loadWithout(deploy, name, layers, held);
    const held = layersHeld(layers, present);
    if (held === 0) return await load(0);
    if (!(await isOnContainerd(docker))) return await load(held);
    // This store keeps a layer as it came, and does not say how. The same one, packed otherwise, is of no use to it.
    const id = await load(held).catch((error) =>
      error instanceof NotLoaded ? undefined : Promise.reject(error),
    );
    if (id && (await isWhole(docker, id))) return id;
    if (id) await docker.getImage(id).remove().catch(unlessStatus(404, 409));
    return await load(0);
  } finally {
    rmSync(archive, { force: true });
  }
}

class NotLoaded extends Failure {}

async function loadWithout(deploy: Deploy, name: string, layers: readonly string[], held: number) {
  const shipment = await shipmentOf(deploy.path(ARCHIVE), layers, held);
  await checkRoom(deploy, { bytes: shipment.diskBytes, purpose: "to receive and unpack the image" });
  log(`Sending ${name}: ${layers.length - held} of its ${layers.length} layers`);
  const { id, sentBytes } = await loadImage(deploy.docker, shipment).catch((error: Error) => {
    throw new NotLoaded(
      `The host did not take ${name} (${error.message.trim()}). No release was started. Check the connection and the host's disk, and deploy again.`,
    );
  });
  log(`Sent ${size(sentBytes)}`);
  return id;
}

async function isOnContainerd(docker: Docker): Promise<boolean> {
  return JSON.stringify((await docker.info()).DriverStatus ?? []).includes("io.containerd.snapshotter");
}

/** Before Docker 28 the engine does not tell, which counts as no. */
async function isWhole(docker: Docker, id: string): Promise<boolean> {
  const asking = { method: "GET", path: `/images/${id}/json?`, options: { manifests: "true" } };
  const { Manifests } = await request<{ Manifests?: { Kind: string; Available: boolean }[] }>(docker, asking);
  return Manifests?.some(({ Kind, Available }) => Kind === "image" && Available) ?? false;
}

/** A layer is only of use on top of the same ones. */
function layersHeld(layers: readonly string[], present: readonly Image[]): number {
  const shared = present.map(({ RootFS: { Layers = [] } }) => {
    const first = layers.findIndex((layer, index) => layer !== Layers[index]);
    return first < 0 ? layers.length : first;
  });
  return Math.max(0, ...shared);
}
