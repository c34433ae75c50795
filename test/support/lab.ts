/** The lab as the deployed tests see it. They run in its outside namespace (see lab/test). */
import Docker from "dockerode";
import { withCurrentHealth } from "../../cli/host/engine/health.ts";
import { must, REPO } from "./run.ts";

if (!process.env.FIRSTHOP_TRAEFIK_IMAGE) throw new Error("These tests need the lab. Run them with lab/test.");

/** The one in the images, as a program of this machine. */
export const BUSYBOX = process.env.FIRSTHOP_BUSYBOX;

export const HOST = "198.51.100.11";
export const HOST_V6 = "2001:db8::11";
/** Where the engine and its containers reach servers that a test starts. */
export const OUTSIDE = "198.51.100.1";

export const IMAGES = {
  traefik: process.env.FIRSTHOP_TRAEFIK_IMAGE,
  valkey: process.env.FIRSTHOP_VALKEY_IMAGE,
  postgres: process.env.FIRSTHOP_POSTGRES_IMAGE,
  node: process.env.FIRSTHOP_NODE_IMAGE,
  restic: process.env.FIRSTHOP_RESTIC_IMAGE,
  busybox: process.env.FIRSTHOP_BUSYBOX_IMAGE,
};

let clients = 0;
/** An outside address that this test file has not used lately. */
export const newClient = () => `203.0.113.${(clients++ % 250) + 1}`;

export const docker = (...args) => must("docker", args);
export const labHost = (...args) => must(`${REPO}/lab/host`, args);

/** `docker inspect` of an environment's containers, stopped ones included, without templates and the one that holds its state. */
export async function containers(name, role) {
  const filters = [`firsthop.name=${name}`, ...(role ? [`firsthop.role=${role}`] : [])];
  const ids = await docker("ps", "-aq", ...filters.flatMap((label) => ["--filter", `label=${label}`]));
  const all = ids ? JSON.parse(await docker("inspect", ...ids.split("\n"))) : [];
  return all.filter(({ Name }) => Name !== `/${name}-state` && !Name.endsWith(".template"));
}

/** What the host keeps of an environment's state. */
export async function hostRecord(name) {
  return JSON.parse(await docker("exec", `${name}-state`, "sh", "-c", "gzip -dc </state/record.json.gz"));
}

/** Each container's health. Docker is slow to check a server, so those are asked as `firsthop status` asks them. */
export async function healthOf(name) {
  const verdicts = (await containers(name)).map(async (found) => {
    const isCheckedOften = ["app", "worker"].includes(found.Config.Labels["firsthop.role"]);
    const { State } = isCheckedOften
      ? found
      : await withCurrentHealth(new Docker().getContainer(found.Id), found);
    return State.Health?.Status;
  });
  return Promise.all(verdicts);
}

/** The names of all that the engine holds for an environment. */
export async function everything(name) {
  const lists = [
    ["ps", "-a", "--format", "{{.Names}}"],
    ["network", "ls", "--format", "{{.Name}}"],
    ["volume", "ls", "--format", "{{.Name}}"],
    ["images", "--format", "{{.Repository}}:{{.Tag}}"],
    ["images", "--format", "{{.ID}}", "--filter", "dangling=true"],
  ].map((command) => docker(...command, "--filter", `label=firsthop.name=${name}`));
  return (await Promise.all(lists)).join("\n").split("\n").filter(Boolean);
}

/** Quicker than a destroy, for tests that are not about one. */
export async function wipe(name) {
  const filter = ["--filter", `label=firsthop.name=${name}`];
  const ids = await docker("ps", "-aq", ...filter);
  if (ids) await docker("rm", "-f", "-v", ...ids.split("\n"));
  await docker("network", "prune", "-f", ...filter);
  // Since Docker 23, a prune spares named volumes.
  const volumes = await docker("volume", "ls", "-q", "--filter", "dangling=true", ...filter);
  if (volumes) await docker("volume", "rm", ...volumes.split("\n"));
}

export const envOf = (container) =>
  Object.fromEntries(container.Config.Env.map((entry) => entry.split(/=(.*)/s, 2)));

export const addressOf = (container, network) => container.NetworkSettings.Networks[network].IPAddress;
