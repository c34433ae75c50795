/** Three lab engines, and registries that all can pull from. The first engine is the tests' own. */
import { buildFixture, FIXTURE_IMAGE } from "../deployed/fixture/index.ts";
import { docker, HOST, IMAGES, labHost, OUTSIDE } from "../support/lab.ts";
import { startRegistry } from "../support/registry.ts";
import { must } from "../support/run.ts";

const REGISTRY = `${OUTSIDE}:5000`;
export const PRIVATE_REGISTRY = `${OUTSIDE}:5001`;
export const APP_IMAGE = `${PRIVATE_REGISTRY}/${FIXTURE_IMAGE}`;
const FLAGS = [`--insecure-registry=${OUTSIDE}/32`];

export const addressOfNode = (node) => `198.51.100.${10 + node}`;
export const engineOf = (node) => process.env.DOCKER_HOST.replace(/\d+(?=\/docker\.sock$)/, node);
export const on = (node, ...args) => docker("--host", engineOf(node), ...args);
export const pushed = (image) => `${REGISTRY}/${image}`;

/** Returns the registries. */
export async function startEngines(project) {
  await labHost("stop", "1");
  const [open, closed] = await Promise.all([
    startRegistry(project, REGISTRY),
    startRegistry(project, PRIVATE_REGISTRY, { isPrivate: true }),
    labHost("up", "1", ...FLAGS).then(buildFixture),
    ...["2", "3"].map((node) => labHost("bare", node, ...FLAGS)),
  ]);
  const images = [IMAGES.traefik, IMAGES.valkey, IMAGES.postgres, IMAGES.busybox, IMAGES.restic, IMAGES.node];
  await Promise.all([
    ...images.map((image) => open.push(image, pushed(image))),
    closed.push(FIXTURE_IMAGE, APP_IMAGE),
  ]);
  return [open, closed];
}

export async function formSwarm() {
  await docker("swarm", "init", "--advertise-addr", HOST);
  const token = await docker("swarm", "join-token", "--quiet", "worker");
  for (const node of [2, 3]) {
    await on(node, "swarm", "join", "--advertise-addr", addressOfNode(node), "--token", token, HOST);
  }
}

/** Pulls or plugs a node's cable, so that nothing says goodbye. */
export const cable = (node, state) => must("ip", ["link", "set", `host${node}`, state]);

/** The numbers of the nodes that run a role's containers, one for each. */
export async function nodesOf(name, role, among = [1, 2, 3]) {
  const filters = [`firsthop.name=${name}`, `firsthop.role=${role}`].flatMap((each) => [
    "--filter",
    `label=${each}`,
  ]);
  const lists = await Promise.all(among.map((node) => on(node, "ps", "--quiet", ...filters)));
  return lists.flatMap((ids, index) =>
    ids
      .split("\n")
      .filter(Boolean)
      .map(() => among[index]),
  );
}
