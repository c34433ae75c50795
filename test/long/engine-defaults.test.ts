/** An engine whose daemon.json differs from Docker's defaults, alone and then as a swarm of one. */
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { isAtLeast, versionOf } from "../../traefik/version.ts";
import { buildFixture, fixtureEnvironment, MIGRATE, SECRETS } from "../deployed/fixture/index.ts";
import { Site } from "../support/hand-changes.ts";
import { containers, docker, labHost, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";

const DEFAULTS = [
  "--default-ulimit=nofile=1024:4096",
  ...["--log-driver=json-file", "--log-opt=max-size=1m", "--log-opt=tag={{.Name}}"],
  ...["--dns-search=corp.test", "--dns-opt=ndots:2"],
  ...["--default-shm-size=32m", "--default-ipc-mode=shareable", "--default-cgroupns-mode=private"],
  ...["--init", "--no-new-privileges", "--selinux-enabled", "--mtu=1400"],
  ...["--add-runtime=other=runc", "--default-runtime=other"],
];
/** From Docker 27. */
const NETWORK_DEFAULTS = [
  "bridge=com.docker.network.driver.mtu=1400",
  "bridge=com.docker.network.enable_ipv6=true",
  "overlay=com.docker.network.driver.mtu=1350",
].map((option) => `--default-network-opt=${option}`);

const JOIN = "select count(*) from big one join big other using (id)";
const PARALLEL = "set work_mem = '64MB'; set enable_mergejoin = off; set parallel_setup_cost = 0";

const firstEngine = process.env.DOCKER_HOST;
let flags;

beforeAll(async () => {
  const version = versionOf(await docker("version", "--format", "{{.Server.Version}}"));
  flags = [...DEFAULTS, ...(isAtLeast(version, [27]) ? NETWORK_DEFAULTS : [])];
  process.env.DOCKER_HOST = firstEngine.replace(/\d+(?=\/docker\.sock$)/, "2");
});
afterAll(() => {
  process.env.DOCKER_HOST = firstEngine;
});

describe.for([
  {
    id: "host",
    settings: {},
    engineFlags: ["--live-restore"],
    shrink: (site) => site.recreate(`${site.name}-postgres`, [(_, host) => (host.ShmSize = 2 ** 26)]),
  },
  {
    id: "swarm",
    settings: { swarm: true },
    engineFlags: [],
    shrink: (site) =>
      docker(
        ...["service", "update", "--detach", `${site.name}-postgres`],
        "--mount-add=type=tmpfs,target=/dev/shm,tmpfs-size=64m",
      ),
  },
])("on a $id", ({ id, settings, engineFlags, shrink }) => {
  const site = new Site(`defaults-${id}`, 8560);
  const project = new Project(SECRETS);
  site.project = project;

  beforeAll(async () => {
    await labHost("up", "2", ...flags, ...engineFlags);
    await buildFixture();
    if (settings.swarm) await docker("swarm", "init", "--advertise-addr", "198.51.100.12");
    const app = { migrate: MIGRATE, secretsAsFiles: true };
    await project.describe({ [site.id]: fixtureEnvironment(8560, { ...settings, app }) }).init(site.id);
    await project.apply(site.id);
  });

  afterAll(async () => {
    if (settings.swarm) {
      await docker("swarm", "leave", "--force");
      await vi.waitFor(async () => expect(await containers(site.name)).toEqual([]), 90_000);
    }
    await wipe(site.name);
    await labHost("stop", "2");
    project.remove();
  });

  test("a second deploy has nothing to do, and there is no drift", async () => {
    expect.soft(await project.pendingChanges(site.id)).toBe("");
    expect(await site.drift()).toMatchObject({ code: 0, drift: [] });
  });

  test("Postgres joins two million rows in parallel", async () => {
    await site.sql("create unlogged table big as select generate_series(1, 2000000) id; analyze big");
    expect(await site.sql(`${PARALLEL}; explain ${JOIN}`)).toContain("Parallel Hash Join");
    expect(await site.sql(`${PARALLEL}; ${JOIN}`)).toMatch(/^2000000$/m);
  });

  test("less shared memory is drift", async () => {
    await shrink(site);
    expect((await site.drift()).drift).toContainEqual(
      expect.objectContaining({ kind: "resource-limits", what: expect.stringContaining("shared memory") }),
    );
  });
});
