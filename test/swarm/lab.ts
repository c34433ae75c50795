/** Three lab engines, and a registry that all can pull from. The first engine is the tests' own. */
import { expect, vi } from "vitest";
import { buildFixture, FIXTURE_IMAGE } from "../deployed/fixture/index.ts";
import { isOpen } from "../support/http.ts";
import { docker, HOST, IMAGES, labHost, OUTSIDE } from "../support/lab.ts";
import { must } from "../support/run.ts";

const REGISTRY = `${OUTSIDE}:5000`;
const FLAGS = [`--insecure-registry=${REGISTRY}`];

export const addressOfNode = (node) => `198.51.100.${10 + node}`;
export const engineOf = (node) => process.env.DOCKER_HOST.replace(/\d+(?=\/docker\.sock$)/, node);
export const on = (node, ...args) => docker("--host", engineOf(node), ...args);
export const pushed = (image) => `${REGISTRY}/${image}`;

/** Returns the registry's process. */
export async function startEngines(project) {
  const storage = { filesystem: { rootdirectory: project.path("registry") } };
  project.write("registry.yml", JSON.stringify({ version: "0.1", http: { addr: REGISTRY }, storage }));
  const registry = project.start("docker-registry", ["serve", "registry.yml"]);
  await labHost("stop", "1");
  await Promise.all([
    labHost("up", "1", ...FLAGS).then(buildFixture),
    ...["2", "3"].map((node) => labHost("bare", node, ...FLAGS)),
    vi.waitFor(async () => expect(await isOpen(OUTSIDE, 5000)).toBe(true), 30_000),
  ]);
  await Promise.all(
    [IMAGES.traefik, IMAGES.valkey, IMAGES.postgres, IMAGES.busybox, FIXTURE_IMAGE].map(async (image) => {
      await docker("tag", image, pushed(image));
      await docker("push", pushed(image));
    }),
  );
  return registry;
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
