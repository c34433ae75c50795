/** Drift's judgement of recorded deployments, changed as a hand would change the host. */
import { describe, expect, test } from "vitest";
import { KINDS } from "../../cli/review/drift/kinds.ts";
import { Recording } from "../support/recorded.ts";

const HAND_SECRET = "typed-by-hand-4f9c27d1e8";
const set = Object.assign;
const info = (site, id = "app") => site.container(id).info;
const reading = (site, id) => site.container(id).reading;
const joined = (site, id) => info(site, id).NetworkSettings.Networks;
const spec = (site, id = "app") => site.service(id).service.Spec;
const config = (changes) => (site) => set(info(site).Config, changes);
const host = (changes) => (site) => set(info(site).HostConfig, changes);
const state = (changes) => (site) => set(info(site).State, changes);
const task = (changes) => (site) => set(spec(site).TaskTemplate, changes);
const inTask = (changes) => (site) => set(spec(site).TaskTemplate.ContainerSpec, changes);
const forget = (site, id) =>
  site.live[site.name.endsWith("host") ? "containers" : "services"].delete(site.instance(id).attributes.id);

/** Each change gives one finding, which has this text with * for any. */
const ON_BOTH = {
  "network-attached: *-public: detached → attached": (site) =>
    set(joined(site, "valkey"), { [site.network("public").Name]: {} }),
  "network-detached: *-outbound: attached → detached": (site) =>
    delete joined(site)[site.network("outbound").Name],
  "container-paused: *: running → paused": state({ Paused: true }),
  "not-answering: live settings: readable → WRONGPASS": (site) =>
    set(site.container("valkey"), { reading: undefined, fault: "WRONGPASS" }),
  "valkey-config: maxmemory-policy: noeviction → allkeys-lru": (site) =>
    set(reading(site, "valkey").config, { "maxmemory-policy": "allkeys-lru" }),
  "valkey-acl: user debug: none → on +@all": (site) => {
    reading(site, "valkey").acl += "\nuser debug on +@all";
  },
  "container-files: /tmp/valkey.conf: as deployed → changed": (site) => {
    reading(site, "valkey").configFile += "save 1 1\n";
  },
  "postgres-config: fsync: not set by ALTER SYSTEM → off": (site) =>
    set(reading(site, "postgres").altered, { fsync: "off" }),
  "postgres-role: app: an ordinary login → SUPERUSER": (site) =>
    set(reading(site, "postgres").powers, { app: "SUPERUSER" }),
  "postgres-extension: vector: present → missing": (site) =>
    set(reading(site, "postgres"), { lacking: ["vector"] }),
  "postgres-access: /tmp/pg_hba.conf: * → host all all all trust": (site) =>
    set(reading(site, "postgres"), { accessFile: "host all all all trust" }),
  "routes-file: /routes/routes.yml: as deployed → not the JSON that was deployed": (site) =>
    set(reading(site, "edge"), { routesFile: "http:" }),
  "routes-extra-file: /routes/extra.yml: absent → present": (site) =>
    reading(site, "edge").files.push("/routes/extra.yml"),
  "routes-served: routers.app.middlewares: *flood-rate* → *": (site) =>
    reading(site, "edge").served.routers["app@file"].middlewares.shift(),
  "certificate: app.test: valid for 14 days or more → valid until *": (site) =>
    set(reading(site, "edge").certificates[0], { daysLeft: 13 }),
  "network-missing: network: present → missing": (site) =>
    set(site.network("metrics"), { Id: "other", Name: "other" }),
  "network-replaced: network: * (internal) → other (routable)": (site) =>
    set(site.network("data"), { Id: "other", Internal: false }),
  "volume-missing: volume: present → missing": (site) => site.loseVolume("valkey"),
  "volume-missing: marker: present → missing, as after *": (site) => site.loseVolume("settled"),
  "image-retagged: image: sha256:* → sha256:other": (site) =>
    site.live.images.set(site.deployed.environment.app.image, "sha256:other"),
  "stray-container: valkey: absent → running": (site) =>
    site.addContainer("copy", { Labels: site.labels("valkey") }),
  "foreign-container: *-app: not on this network → running, from busybox, publishing 81": (site) =>
    site.addContainer("scraper", { network: "app", Ports: [{ PublicPort: 81 }] }),
  "foreign-mount: *-valkey: not mounted → mounted read-only": (site) =>
    site.addContainer("reader", { Mounts: [{ Name: `${site.name}-valkey`, RW: false }] }),
  "unfinished-deploy: last deploy: finished → stopped at terraform_data.switch": (site) => {
    site.instance("switch", "terraform_data").status = "tainted";
    forget(site, "app");
  },
};

const ON_A_HOST = {
  "container-missing: container: present → missing": (site) => forget(site, "app"),
  "container-stopped: state: running → exited (exit code 3)": state({ Status: "exited", ExitCode: 3 }),
  "container-unhealthy: health: healthy → unhealthy": state({ Health: { Status: "unhealthy" } }),
  "container-renamed: name: *-postgres → old": (site) => set(info(site, "postgres"), { Name: "/old" }),
  "container-replaced: ID: * → other": (site) => set(info(site), { Id: "other" }),
  "container-files: /server.mjs: as in the image → changed or deleted": (site) =>
    site.container("app").changedFiles.push("/server.mjs"),
  "image: image: sha256:* → sha256:other": (site) => {
    info(site).Image = "sha256:other";
    info(site).Config.Image = "other";
  },
  "command: command: serve → work": config({ Cmd: ["node", "/server.mjs", "work"] }),
  "env: PLAIN: in the clear → edited": (site) => info(site).Config.Env.push("PLAIN=edited"),
  "labels: firsthop.environment: host → none": (site) =>
    delete info(site).Config.Labels["firsthop.environment"],
  "published-ports: ports: none → 0.0.0.0:81 → 3000/tcp": host({
    PortBindings: { "3000/tcp": [{ HostPort: "81" }] },
  }),
  "mounts: mounts: none → /etc at /extra (read-only)": (site) =>
    info(site).Mounts.push({ Source: "/etc", Destination: "/extra", RW: false }),
  "user: user: * → 0": config({ User: "0" }),
  "privileges: added capabilities: none → CHOWN": host({ CapAdd: ["cap_chown"] }),
  "writable-root: read-only root: true → false": host({ ReadonlyRootfs: false }),
  "resource-limits: memory (MB): 512 → 400": host({ Memory: 400 * 2 ** 20 }),
  "restart-policy: restart: unless-stopped → no": host({ RestartPolicy: { Name: "" } }),
  "health-check: health check: CMD * → NONE": config({ Healthcheck: { Test: ["NONE"] } }),
  "logging: log driver: json-file → local": (site) => set(info(site).HostConfig.LogConfig, { Type: "local" }),
  "name-resolution: host entries: none → mail:127.0.0.1": host({ ExtraHosts: ["mail:127.0.0.1"] }),
  "network-alias: *-data: none → postgres": (site) =>
    joined(site, "worker_jobs")[site.network("data").Name].Aliases.push("postgres"),
  "foreign-container: the networks of *-valkey: not shared → running, from busybox": (site) =>
    site.addContainer("guest", { HostConfig: { NetworkMode: `container:${site.name}-valkey` } }),
};

const ON_A_SWARM = {
  "service-missing: service: present → missing": (site) => forget(site, "app"),
  "service-replaced: ID: * → other": (site) => set(site.service("app").service, { ID: "other" }),
  "container-missing: running tasks: 1 → 0 (no suitable node)": (site) =>
    set(site.service("edge"), { alive: 0, fault: "no suitable node" }),
  "replicas: replicas: 1 → 0": (site) => set(spec(site).Mode.Replicated, { Replicas: 0 }),
  "placement: constraints: *.data==true → none": (site) =>
    set(spec(site, "valkey").TaskTemplate, { Placement: {} }),
  "placement: order of an update: stop-first → start-first": (site) =>
    set(spec(site, "valkey"), { UpdateConfig: { Order: "start-first" } }),
  "image: image: * → other": inTask({ Image: "other" }),
  "command: command: none → work": inTask({ Args: ["work"] }),
  "env: PLAIN: in the clear → edited": (site) =>
    spec(site).TaskTemplate.ContainerSpec.Env.push("PLAIN=edited"),
  "labels: firsthop.environment: swarm → none": (site) => delete spec(site).Labels["firsthop.environment"],
  "published-ports: ports: none → 81 → 3000 (routing mesh)": (site) =>
    set(spec(site).EndpointSpec, { Ports: [{ PublishedPort: 81, TargetPort: 3000 }] }),
  "mounts: mounts: *tmpfs at /tmp* → none": inTask({ Mounts: [] }),
  "user: user: * → 0": inTask({ User: "0" }),
  "privileges: added capabilities: none → NET_RAW": inTask({ CapabilityAdd: ["CAP_NET_RAW"] }),
  "writable-root: read-only root: true → none": inTask({ ReadOnly: undefined }),
  "resource-limits: CPUs (billionths): 0 → 5": (site) =>
    set(spec(site).TaskTemplate.Resources.Limits, { NanoCPUs: 5 }),
  "restart-policy: restart: any → on-failure": task({ RestartPolicy: { Condition: "on-failure" } }),
  "health-check: health check: CMD * → NONE": inTask({ Healthcheck: { Test: ["NONE"] } }),
  "logging: log size: 10m → none": task({ LogDriver: { Name: "json-file" } }),
  "name-resolution: name servers: none → 192.0.2.1": inTask({ DNSConfig: { Nameservers: ["192.0.2.1"] } }),
  "container-files: secrets: none → token": inTask({ Secrets: [{ File: { Name: "token" } }] }),
  "network-alias: *-data: valkey → cache": (site) =>
    set(spec(site, "valkey").TaskTemplate.Networks[0], { Aliases: ["cache"] }),
  "network-attached: *-metrics: detached → attached": (site) =>
    spec(site, "valkey").TaskTemplate.Networks.push({ Target: site.network("metrics").Id }),
  "node-label: how many nodes are edges: 1 → 0": (site) =>
    delete site.live.nodes[0].Spec.Labels[`firsthop.${site.name}.edge`],
  "node-label: the node with the data: * → none": (site) =>
    delete site.live.nodes[0].Spec.Labels[`firsthop.${site.name}.data`],
  "stray-service: app: absent → present": (site) => site.addService("copy", { Labels: site.labels("app") }),
  "foreign-service: *-data: not on this network → attached": (site) =>
    site.addService("guest", { network: "data" }),
  "foreign-mount: *-postgres: not mounted → mounted": (site) =>
    site.addService("guest", { Mounts: [{ Source: `${site.name}-postgres` }] }),
};

const like = (text) =>
  expect.stringMatching(new RegExp(`^${text.replace(/[.+()]/g, "\\$&").replaceAll("*", ".*")}$`, "s"));

describe.each([
  ["host", ON_A_HOST],
  ["swarm", ON_A_SWARM],
])("on a %s", (runtime, own) => {
  test("there is no drift in what was deployed, a scraper, a task or a stranger", () => {
    const site = new Recording(runtime);
    expect(site.findings).toEqual([]);
    site.addContainer("scraper", { network: "metrics" });
    site.addContainer("migration", { network: "data", Labels: site.labels("task") });
    site.addContainer("run-from-the-built-image", { Labels: site.labels("app") });
    site.addContainer("stranger", { Labels: { "firsthop.name": "other", "firsthop.role": "valkey" } });
    site.addService("scraper", { network: "metrics" });
    expect(site.findings).toEqual([]);
  });

  test.each(Object.entries({ ...ON_BOTH, ...own }))("%s", (expected, change) => {
    const site = new Recording(runtime);
    change(site);
    expect(site.findings).toEqual([like(expected)]);
  });

  test("after a failed release, the missing marker is no finding of its own", () => {
    const site = new Recording(runtime);
    site.instance("switch", "terraform_data").status = "tainted";
    site.loseVolume("settled");
    expect(site.drift.map(({ kind }) => kind)).toEqual(["unfinished-deploy"]);
    site.loseVolume("valkey");
    expect(site.drift.map(({ kind }) => kind)).toEqual(["unfinished-deploy", "volume-missing"]);
  });

  test("secrets are masked, whether deployed or typed by hand", () => {
    const site = new Recording(runtime);
    const [settings, command] =
      runtime === "host" ? [info(site).Config, "Cmd"] : [spec(site).TaskTemplate.ContainerSpec, "Args"];
    const deployed = settings.Env.find((each) => each.startsWith("RATE_LIMIT_SECRET=")).split("=")[1];
    settings.Env.push(`RATE_LIMIT_SECRET=${HAND_SECRET}`, `PLAIN=${deployed}`);
    settings[command] = ["--password", HAND_SECRET];
    reading(site, "valkey").config.requirepass = HAND_SECRET;
    reading(site, "postgres").altered.primary_conninfo = HAND_SECRET;
    expect(site.findings).toHaveLength(5);
    expect(site.findings).toContain("env: PLAIN: in the clear → ***");
    for (const secret of [deployed, HAND_SECRET]) expect(site.findings.join()).not.toContain(secret);
  });
});

test("an edge whose ports the state has lost is held to the description's", () => {
  const site = new Recording("host");
  site.instance("edge").attributes.ports = [];
  expect(site.findings).toEqual([]);
  info(site, "edge").HostConfig.PortBindings = {};
  expect(site.findings).toEqual([like("published-ports: ports: *:8080 → *:8443 → * → none")]);
});

test("of a user's own container, only what can change in place is judged until it is made anew", () => {
  const site = new Recording("host");
  site.instance("worker_jobs").attributes.labels = [];
  set(info(site, "worker_jobs").HostConfig, { Privileged: true, CpuShares: 2 });
  expect(site.drift.map(({ what }) => what)).toEqual(["CPU shares"]);
  info(site, "worker_jobs").Id = "other";
  expect(site.drift.map(({ what }) => what)).toEqual(["ID", "CPU shares", "privileged"]);
});

test("every kind has a case", () => {
  const kinds = Object.keys({ ...ON_BOTH, ...ON_A_HOST, ...ON_A_SWARM }).map((text) => text.split(":")[0]);
  expect(new Set(kinds)).toEqual(new Set(Object.keys(KINDS)));
});
