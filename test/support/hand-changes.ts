/** Things that people do to a host by hand, each with the kind of drift that it is. */
import { execFileSync } from "node:child_process";
import { gunzipSync } from "node:zlib";
import Docker from "dockerode";
import { expect, vi } from "vitest";
import { servedRoutes } from "../../cli/host/engine/edge.ts";
import { valkeyCli } from "../../valkey/scripts.ts";
import { FIXTURE_IMAGE, fixtureEnvironment, SECRETS, WORK } from "../deployed/fixture/index.ts";
import { selfSigned } from "./certificates.ts";
import { send } from "./http.ts";
import { containers, docker, HOST, healthOf, IMAGES, wipe } from "./lab.ts";
import { Project } from "./project.ts";
import { must, run } from "./run.ts";

/** A secret that only the hand knows. No report may show it. */
export const HAND_SECRET = "typed-by-hand-4f9c27d1e8";

const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 500 });

/** The fixture with TLS, two replicas and two workers, and the means to meddle with it. */
export class Site {
  constructor(id, port) {
    Object.assign(this, { id, port, name: `firsthop-${id}`, image: `firsthop-lab/${id}:1.0.0` });
  }

  async deploy(changes) {
    await docker("tag", FIXTURE_IMAGE, this.image);
    const { key, certificate } = await selfSigned("DNS:app.test");
    this.project = new Project({ ...SECRETS, TF_VAR_TLS_KEY: key, TF_VAR_TLS_CERTIFICATE: certificate });
    this.project.write("authority.pem", certificate);
    await this.describe(changes).init(this.id);
    await this.project.apply(this.id);
  }

  describe({ app, ...changes } = {}, customize = undefined) {
    const description = fixtureEnvironment(this.port, {
      tls: { certificate: "own" },
      ports: { https: this.port + 1 },
      workers: { jobs: { command: WORK, replicas: 2 } },
      metrics: { scrapers: [`${this.id}-scraper`] },
      app: { image: this.image, replicas: 2, stopTimeout: "1s", ...app },
      ...changes,
    });
    return this.project.describe({ [this.id]: description }, customize);
  }

  firsthop(command, ...args) {
    return this.project.run("firsthop", [command, this.id, ...args]);
  }

  /** The exit code, and the report. */
  async drift(...args) {
    const { code, stdout, stderr } = await this.firsthop("drift", "--json", ...args);
    return { code, printed: stdout + stderr, ...JSON.parse(stdout) };
  }

  /** Its text, from the host. */
  state() {
    const record = execFileSync("docker", ["exec", `${this.name}-state`, "cat", "/state/record.json.gz"]);
    return JSON.parse(gunzipSync(record)).state;
  }

  /** The name that the state gives a container. */
  container(resource, index = 0) {
    const { resources } = JSON.parse(this.state());
    const { instances } = resources.find(
      ({ type, name }) => type === "docker_container" && name === resource,
    );
    return instances[index].attributes.name;
  }

  valkey(...args) {
    return docker("exec", `${this.name}-valkey`, ...valkeyCli(...args));
  }

  async sql(statement) {
    const [{ Id }] = await containers(this.name, "postgres");
    return docker("exec", Id, "psql", "-XAt", "app", "-c", statement);
  }

  async healthy() {
    await eventually(async () => expect(new Set(await healthOf(this.name))).toEqual(new Set(["healthy"])));
  }

  /** Starts a container that has nothing to do with firsthop. */
  foreign(name, ...flags) {
    return docker(
      "run",
      "-d",
      "--init",
      "--name",
      name,
      "--label",
      `hand=${this.id}`,
      ...flags,
      IMAGES.busybox,
      "sleep",
      "3600",
    );
  }

  async foreigners() {
    return (await docker("ps", "-a", "--format", "{{.Names}}", "--filter", `label=hand=${this.id}`))
      .split("\n")
      .filter(Boolean);
  }

  async removeForeigners() {
    await run("docker", ["rm", "-f", ...(await this.foreigners())]);
  }

  async remove() {
    await this.removeForeigners();
    await wipe(this.name);
    await run("docker", ["rmi", this.image]);
    this.project?.remove();
  }

  /** Removes a container and runs it again as it first was, but for the edits. */
  async recreate(name, edits, newName = name) {
    const engine = new Docker();
    this.originals ??= {};
    this.originals[name] ??= await engine.getContainer(name).inspect();
    const { Config, HostConfig, NetworkSettings } = structuredClone(this.originals[name]);
    const [first, ...networks] = Object.keys(NetworkSettings.Networks);
    const spec = {
      ...Config,
      name: newName,
      Hostname: "",
      HostConfig: { ...HostConfig, NetworkMode: first },
    };
    for (const edit of edits) edit(spec, spec.HostConfig, this);
    await run("docker", ["rm", "-f", newName]);
    const { id } = await engine.createContainer(spec);
    await docker("network", "disconnect", first, id);
    for (const network of [first, ...networks]) {
      const aliases =
        NetworkSettings.Networks[network].Aliases?.filter((alias) => alias !== Config.Hostname) ?? [];
      await docker("network", "connect", ...aliases.map((alias) => `--alias=${alias}`), network, id);
    }
    await docker("start", id);
  }

  async editRoutes(edit) {
    const edge = `${this.name}-edge`;
    const text = await docker("exec", edge, "cat", "/routes/routes.yml");
    this.firstRoutes ??= text;
    const routes = JSON.parse(text);
    edit(routes);
    await this.writeRoutes(JSON.stringify(routes));
  }

  writeRoutes(input, file = "routes.yml") {
    const script = 'cat >/routes/draft && mv /routes/draft "/routes/$0"';
    return must("docker", ["exec", "-i", `${this.name}-edge`, "sh", "-c", script, file], { input });
  }

  async removeNetwork(key) {
    const network = `${this.name}-${key}`;
    const members = (await docker("ps", "-aq", "--filter", `network=${network}`)).split("\n").filter(Boolean);
    for (const member of members) await docker("network", "disconnect", "-f", network, member);
    await docker("network", "rm", network);
    return members;
  }
}

const restart = (role) => async (site) => {
  await docker("restart", `${site.name}-${role}`);
  await site.healthy();
};
const restoreRoutes = (site) => site.writeRoutes(site.firstRoutes);
const append = (container, file, line) =>
  docker("exec", container, "sh", "-c", 'echo "$0" >>"$1"', line, file);
const network = (site, verb, key, container, ...flags) =>
  docker("network", verb, ...flags, `${site.name}-${key}`, container);

/** Changes to running containers. None hides another, in this order. `what` is how the finding names it. */
export const IN_PLACE = [
  {
    kind: "container-unhealthy",
    what: "health",
    make: (site) => network(site, "disconnect", "data", site.container("worker_jobs", 1)),
    settle: (site) =>
      eventually(async () =>
        expect(
          await docker("inspect", "-f", "{{.State.Health.Status}}", site.container("worker_jobs", 1)),
        ).toBe("unhealthy"),
      ),
    undo: async (site) => {
      await network(site, "connect", "data", site.container("worker_jobs", 1));
      await site.healthy();
    },
  },
  {
    kind: "network-attached",
    what: /-public$/,
    make: (site) => network(site, "connect", "public", `${site.name}-valkey`),
    undo: (site) => network(site, "disconnect", "public", `${site.name}-valkey`),
  },
  {
    kind: "network-detached",
    what: /-outbound$/,
    make: (site) => network(site, "disconnect", "outbound", site.container("app")),
    undo: (site) => network(site, "connect", "outbound", site.container("app"), `--alias=${site.name}-app`),
  },
  {
    kind: "network-alias",
    what: /-outbound$/,
    make: (site) => realias(site, "--alias=postgres"),
    undo: (site) => realias(site),
  },
  {
    kind: "restart-policy",
    what: "restart",
    make: (site) => docker("update", "--restart=no", `${site.name}-valkey`),
    undo: (site) => docker("update", "--restart=unless-stopped", `${site.name}-valkey`),
  },
  {
    kind: "resource-limits",
    what: "memory (MB)",
    make: (site) => docker("update", "--memory=400m", "--memory-swap=400m", site.container("app")),
    undo: (site) => docker("update", "--memory=512m", "--memory-swap=512m", site.container("app")),
  },
  {
    kind: "valkey-config",
    what: "maxmemory-policy",
    make: (site) => site.valkey("CONFIG", "SET", "maxmemory-policy", "allkeys-lru"),
    undo: (site) => site.valkey("CONFIG", "SET", "maxmemory-policy", "noeviction"),
  },
  {
    kind: "valkey-acl",
    what: "user debug",
    make: (site) => site.valkey("ACL", "SETUSER", "debug", "on", `>${HAND_SECRET}`, "+@all"),
    undo: (site) => site.valkey("ACL", "DELUSER", "debug"),
  },
  {
    kind: "container-files",
    what: "/tmp/valkey.conf",
    make: (site) => append(`${site.name}-valkey`, "/tmp/valkey.conf", `requirepass ${HAND_SECRET}`),
    undo: restart("valkey"),
  },
  {
    kind: "postgres-config",
    what: "fsync",
    make: (site) => site.sql("alter system set fsync = off"),
    undo: (site) => site.sql("alter system reset fsync"),
  },
  {
    kind: "postgres-role",
    what: "app",
    make: (site) => site.sql("alter role app superuser"),
    undo: (site) => site.sql("alter role app nosuperuser"),
  },
  {
    kind: "postgres-extension",
    what: "intagg",
    make: (site) => site.sql("drop extension intagg"),
    undo: (site) => site.sql("create extension intagg"),
  },
  {
    kind: "postgres-access",
    what: "/tmp/pg_hba.conf",
    make: (site) => append(`${site.name}-postgres`, "/tmp/pg_hba.conf", "host all all all trust"),
    undo: restart("postgres"),
  },
  {
    kind: "container-renamed",
    what: "name",
    make: (site) => docker("rename", `${site.name}-postgres`, `${site.name}-old`),
    undo: (site) => docker("rename", `${site.name}-old`, `${site.name}-postgres`),
  },
  {
    kind: "routes-file",
    what: "http.middlewares.headers.headers.customRequestHeaders.X-Firsthop-Edge",
    make: (site) =>
      site.editRoutes(({ http }) => {
        http.middlewares.headers.headers.customRequestHeaders["X-Firsthop-Edge"] = HAND_SECRET;
      }),
    undo: restoreRoutes,
  },
  {
    kind: "routes-served",
    what: "routers.app.middlewares",
    make: (site) => site.editRoutes(({ http }) => http.routers.app.middlewares.shift()),
    settle: (site) =>
      eventually(async () => {
        const { routers } = await servedRoutes(new Docker().getContainer(`${site.name}-edge`));
        expect(routers["app@file"].middlewares).not.toContain("flood-rate@file");
      }),
    undo: restoreRoutes,
  },
  {
    kind: "routes-served",
    what: "tcpMiddlewares.flood-connections-web.inFlightConn.amount",
    make: (site) =>
      site.editRoutes(({ tcp }) => {
        tcp.middlewares["flood-connections-web"].inFlightConn.amount = 5000;
      }),
    settle: (site) =>
      eventually(async () => {
        const { tcpMiddlewares } = await servedRoutes(new Docker().getContainer(`${site.name}-edge`));
        expect(tcpMiddlewares["flood-connections-web@file"].inFlightConn.amount).toBe(5000);
      }),
    undo: restoreRoutes,
  },
  {
    kind: "certificate",
    what: "app.test",
    make: async (site) => {
      const request =
        "req -x509 -newkey ed25519 -nodes -keyout - -subj /CN=test -days 3 -addext subjectAltName=DNS:app.test";
      const [keyFile, certFile] = (await must("openssl", request.split(" "))).split(/(?=-----BEGIN CERT)/);
      await site.editRoutes(({ tls }) => Object.assign(tls.certificates[0], { keyFile, certFile }));
    },
    settle: (site) =>
      eventually(async () => {
        const { certificate } = await send(`https://app.test:${site.port + 1}`, {
          to: HOST,
          rejectUnauthorized: false,
        });
        expect(Date.parse(certificate.valid_to) - Date.now()).toBeLessThan(4 * 86_400_000);
      }),
    undo: restoreRoutes,
  },
  {
    kind: "routes-extra-file",
    what: "/routes/extra.yml",
    make: (site) =>
      site.writeRoutes("http: { routers: { open: { rule: Path(`/open`), service: app } } }", "extra.yml"),
    undo: (site) => docker("exec", `${site.name}-edge`, "rm", "/routes/extra.yml"),
  },
  {
    kind: "foreign-container",
    what: /-app$/,
    make: (site) =>
      site.foreign(`${site.id}-debug`, "--network", `${site.name}-app`, "-p", `${site.port + 2}:80`),
    undo: (site) => site.removeForeigners(),
  },
  {
    kind: "foreign-mount",
    what: /-valkey$/,
    make: (site) => site.foreign(`${site.id}-reader`, "--network=none", "-v", `${site.name}-valkey:/data:ro`),
    undo: (site) => site.removeForeigners(),
  },
  {
    kind: "stray-container",
    what: "app",
    make: (site) => site.recreate(site.container("app", 1), [], `${site.name}-copy`),
    undo: (site) => docker("rm", "-f", `${site.name}-copy`),
  },
  {
    kind: "image-retagged",
    what: "image",
    make: (site) => docker("tag", IMAGES.node, site.image),
    undo: (site) => docker("tag", FIXTURE_IMAGE, site.image),
  },
  {
    kind: "container-paused",
    what: "state",
    make: (site) => docker("pause", site.container("app", 1)),
    undo: async (site) => {
      await docker("unpause", site.container("app", 1));
      await site.healthy();
    },
  },
  {
    kind: "container-stopped",
    what: "state",
    make: (site) => docker("stop", site.container("worker_jobs")),
    undo: (site) => docker("start", site.container("worker_jobs")),
  },
];

async function realias(site, ...flags) {
  await network(site, "disconnect", "outbound", site.container("worker_jobs"));
  await network(site, "connect", "outbound", site.container("worker_jobs"), ...flags);
}

const set = (changes) => (spec) => Object.assign(spec, changes);
const setHost = (changes) => (_spec, host) => Object.assign(host, changes);

/** Settings that change only when a container is made anew. Each `edit` is for `recreate`. */
export const RECREATED = [
  { kind: "container-replaced", what: "ID", edit: () => {} },
  { kind: "image", what: "image", edit: set({ Image: IMAGES.node }) },
  {
    kind: "command",
    what: "command",
    edit: set({ Cmd: ["node", "-e", "setInterval(() => {}, 1000)", "--", "--password", HAND_SECRET] }),
  },
  { kind: "env", what: "SMTP_PASSWORD", edit: ({ Env }) => Env.push(`SMTP_PASSWORD=${HAND_SECRET}`) },
  {
    kind: "labels",
    what: "firsthop.environment",
    edit: ({ Labels }) => delete Labels["firsthop.environment"],
  },
  {
    kind: "published-ports",
    what: "ports",
    edit: (spec, host, { port }) => {
      spec.ExposedPorts = { "3000/tcp": {} };
      host.PortBindings = { "3000/tcp": [{ HostPort: String(port + 3) }] };
    },
  },
  {
    kind: "mounts",
    what: "mounts",
    edit: (_spec, host, { project }) =>
      Object.assign(host, { Binds: [`${project.path("cdktf.json")}:/extra:ro`] }),
  },
  { kind: "user", what: "user", edit: set({ User: "0" }) },
  { kind: "privileges", what: "added capabilities", edit: setHost({ CapAdd: ["CHOWN"] }) },
  { kind: "writable-root", what: "read-only root", edit: setHost({ ReadonlyRootfs: false }) },
  { kind: "health-check", what: "health check", edit: set({ Healthcheck: { Test: ["NONE"] } }) },
  { kind: "logging", what: "log driver", edit: setHost({ LogConfig: { Type: "none" } }) },
  { kind: "name-resolution", what: "host entries", edit: setHost({ ExtraHosts: ["mail.test:127.0.0.1"] }) },
];

/** Things taken away. Only a repair brings them back. */
export const REMOVED = [
  {
    kind: "container-missing",
    what: "container",
    make: (site) => docker("rm", "-f", site.container("worker_jobs")),
  },
  { kind: "network-missing", what: "network", make: (site) => site.removeNetwork("metrics") },
  {
    kind: "network-replaced",
    what: "network",
    make: async (site) => {
      const members = await site.removeNetwork("app");
      await docker("network", "create", "--label", `firsthop.name=${site.name}`, `${site.name}-app`);
      for (const member of members) await network(site, "connect", "app", member);
    },
  },
  {
    kind: "volume-missing",
    what: "volume",
    make: async (site) => {
      await docker("rm", "-f", `${site.name}-edge`);
      await docker("volume", "rm", `${site.name}-routes`);
    },
  },
];

export const LOCKED_OUT = {
  kind: "not-answering",
  what: "live settings",
  make: (site) => site.valkey("ACL", "SETUSER", "operator", "resetpass", `>${HAND_SECRET}`),
  undo: restart("valkey"),
};

export const FAILED_RELEASE = {
  kind: "unfinished-deploy",
  what: "last deploy",
  make: async (site) => {
    const { code } = await site.describe({ app: { env: { BEHAVIOUR: "crash" } } }).tryApply(site.id);
    expect(code).toBe(1);
  },
};

export function findingFor({ kind, what }) {
  return expect.objectContaining({ kind, what: what instanceof RegExp ? expect.stringMatching(what) : what });
}
