import { afterAll, expect, test, vi } from "vitest";
import { clashes } from "../../stacks/description/conflicts.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { listProblems } from "../../stacks/description/problems.ts";
import { runSecretsCommand } from "../../stacks/secrets/command.ts";
import { traefikFlags } from "../../traefik/flags.ts";
import { Project } from "../support/project.ts";

const MINIMAL = { domain: "example.com", app: { image: "team/app:1.4.2" } };
const withApp = (app) => ({ app: { ...MINIMAL.app, ...app } });
const read = (changes, id = "production") => readDescription(id, { ...MINIMAL, ...changes });
const scheduled = (changes) => ({ schedules: { job: { cron: "0 3 * * *", command: ["work"], ...changes } } });
const tuned = (parameters) => ({ postgres: { parameters } });
const project = new Project();
afterAll(() => project.remove());

test("an image and a domain are a whole environment, with HTTPS", () => {
  const { environment, problems, missing } = read({ domain: " Example.COM " });
  expect([...problems, ...missing]).toEqual([]);
  expect(environment).toMatchObject({ url: "https://example.com", address: "0.0.0.0", allowDataLoss: false });
});

test("dev needs no domain, and publishes on loopback only", () => {
  // The lab sets it, as its clients are in another namespace.
  vi.stubEnv("FIRSTHOP_DEV_ADDRESS", undefined);
  const { environment, missing } = read({ domain: undefined }, "dev");
  expect(missing).toEqual([]);
  expect(environment).toMatchObject({ url: "http://127.0.0.1:8080", address: "127.0.0.1" });
});

test("a cron line reads the same in any spacing and letter case", () => {
  const [typed, clean] = [" 0\t3  * jan mon-Fri\r\n", "0 3 * JAN MON-FRI"].map((cron) =>
    read(scheduled({ cron })),
  );
  expect([typed.problems, typed.environment]).toEqual([[], clean.environment]);
});

test.for([
  [scheduled({ cron: "0 0 3 * * *" }), /job.cron: "0 0 3 \* \* \*" does not have five fields.*"0 3/],
  [scheduled({ cron: "@reboot" }), /job.cron: .* names no times. Use one of @hourly, @daily/],
  [scheduled({ cron: "61 * * * *" }), /job.cron: .* is not a cron line \(Invalid value for minute: 61\)/],
  [scheduled({ cron: "0 0 L * *" }), /job.cron: .* Leave out L/],
  [scheduled({ cron: "0 0 * * FRIL" }), /job.cron: .* Leave out L/],
  [scheduled({ cron: "0 0 30 2 *" }), /job.cron: .* would never run/],
  [scheduled({ timeZone: "Europe/Lisboa" }), /job.timeZone: "Europe\/Lisboa" is not a time zone/],
  [scheduled({ timeZone: "IST" }), /job.timeZone: "IST" is not a time zone/],
  [{ replicas: 2 }, /production.replicas: There is no such setting.*domain, .*app/],
  [withApp({ replicas: "2" }), /app.replicas: "2" is not allowed here. Use a number/],
  [withApp({ drainTimeout: "30 seconds" }), /app.drainTimeout: "30 seconds" is not a duration.*"30s"/],
  [withApp({ image: "team/app:latest" }), /app.image: "team\/app:latest" has a floating tag.*Pin/],
  [withApp({ image: "localhost:5000/app" }), /app.image: .* has a floating tag/],
  [withApp({ image: "team/app:main" }), /floating tag/],
  [
    withApp({ env: { VALKEY_URL: "x" } }),
    /app.env.VALKEY_URL: "VALKEY_URL" is a name that firsthop generates/,
  ],
  [withApp({ secrets: ["DATABASE_URL_FILE"] }), /app.secrets.0: .* is a name that firsthop generates/],
  [withApp({ ports: [3000] }), /app.ports: There is no such setting/],
  [withApp({ migrate: "npm run migrate" }), /app.migrate: "npm run migrate" is not a command/],
  [withApp({ healthPath: "/{{env}}" }), /app.healthPath: .* is not a plain URL path/],
  [withApp({ build: { context: "." } }), /app.build: app.image is set too/],
  [
    { valkey: { image: "valkey/valkey:8.1.3" } },
    /valkey.image: .* is major version 8, and firsthop supports 9/,
  ],
  [{ valkey: { image: "valkey/valkey:9-alpine" } }, /valkey.image: .* has a floating tag/],
  [{ edge: { image: "traefik:v3.7" } }, /edge.image: .* has a floating tag/],
  [{ postgres: { image: "postgres:16.9" } }, /postgres.image: .* is major version 16/],
  [
    { postgres: "postgres://me:hunter2@db/app" },
    /postgres: "postgres:\/\/me:\*\*\*@db\/app" is not allowed here. Use "external" or false or an object/,
  ],
  [{ domain: "https://example.com/" }, /domain: "https:\/\/example.com\/" is not a host name/],
  [{ domain: ["example.com", "a.com`) || Host(`b"] }, /domain.1: .* is not a host name/],
  [{ limits: { writeIp: { limit: 5, window: "soon" } } }, /production.limits.writeIp.window: .*"soon"/],
  [{ flood: { perSecond: 10, burst: 50 } }, /flood.burst: 50 is over twice.*Use 20 or less/],
  [{ ports: { http: 8080 } }, /tls: The HTTP challenge arrives on public port 80/],
  [{ tls: { challenge: "tls" } }, /tls.challenge: There is no such setting/],
  [{ engine: "ssh://-oProxyCommand=x" }, /engine: .* is not an engine's address/],
  [{ swarm: "yes" }, /swarm: "yes" is not allowed here. Use a boolean or an object/],
  [{ swarm: { edges: ["ssh://one", "ssh://two"] } }, /swarm.edges: 2 edges would each order.*"own"/],
  [{ swarm: true, app: { build: { context: "." } } }, /app.build: The image would exist on one node/],
  [{ swarm: true, ...withApp({ send: true }) }, /app.send: The image would exist on one node/],
  [{ swarm: true, ipv6: true }, /ipv6: A swarm hides IPv6/],
  [{ swarm: true, address: "192.0.2.1" }, /address: A swarm publishes on every address/],
  [
    { swarm: true, name: "n".repeat(24), workers: { ["w".repeat(24)]: { command: ["work"] } } },
    /Take 5 characters off/,
  ],
  [{ valkey: "external", ...withApp({ outbound: false }) }, /app.outbound: .* external Valkey/],
  [{ valkey: "external", workers: { mail: { command: ["work"] } } }, /workers.mail.healthCommand: /],
  [tuned({ Max_Connections: 50 }), /postgres.parameters.Max_Connections: .*Use postgres.maxConnections/],
  [tuned({ listen_addresses: "" }), /parameters.listen_addresses: .*is set by firsthop/],
  [tuned({ fsync: false }), /parameters.fsync: .*can corrupt the database unless it is on/],
  [tuned({ "work-mem": "1MB" }), /work-mem.*is not the name of a Postgres setting/],
  [tuned({ work_mem: "1MB", WORK_MEM: "2MB" }), /WORK_MEM: .*is given twice/],
  [tuned({ work_mem: "1MB\nfsync=off" }), /work_mem: .*holds a line break/],
  [tuned({ work_mem: ["1MB"] }), /work_mem: .*a string or a number or a boolean/],
  [tuned({ shared_buffers: "1GB" }), /shared_buffers: 1GB is over half of postgres.memoryMb/],
  [{ valkey: false }, /valkey: The limiter keeps its counters there.*app.limiter: false/],
  [{ allowDataLoss: ["uploads"] }, /allowDataLoss.0: "uploads" is nothing that a deploy can lose/],
  [{ secretsFile: ".env", secretsCommand: ["sops"] }, /secretsCommand: .*secretsFile/],
  [{ backend: { s3: { bucket: "state" } } }, /backend.s3: It would not lock.*use_lockfile/],
  [
    { backend: { pg: { conn_str: "postgres://me:hunter2@db/state" } } },
    /backend.pg.conn_str: It holds a secret/,
  ],
])("%j is refused with its path and a fix", ([changes, expected]) => {
  const { problems } = read(changes);
  expect(listProblems(problems)).toMatch(expected);
  expect(problems).toHaveLength(1);
});

test.for(["team/app:1.4.2", "team/app:sha-abcdefa", "team/app:deadbee", `team/app@sha256:${"a".repeat(64)}`])(
  "%s is pinned",
  (image) => {
    expect(read(withApp({ image })).problems).toEqual([]);
  },
);

test("environments on one engine need their own ports", () => {
  const on = (id, changes) => read({ engine: "ssh://host.test", tls: false, ...changes }, id).environment;
  expect(listProblems([...clashes([on("one"), on("two")])])).toContain("two.ports: one publishes port 80");
  expect([...clashes([on("one"), on("two", { ports: { http: 81 } })])]).toEqual([]);
});

test("previews may not be under a wildcard that an app trusts", () => {
  const tls = { certificate: "own" };
  const problemsWith = (domain, env) => {
    const production = read({ domain: ["example.com", "*.example.com"], tls, ...withApp({ env }) });
    const staging = read({ domain: "staging.test", previews: { domain } }, "staging");
    return listProblems([...clashes([production.environment, staging.environment])]);
  };
  expect(problemsWith("*.preview.example.com")).toMatch(
    /staging.previews.domain: .* so production would let/,
  );
  expect(problemsWith("*.preview-example.com")).not.toContain("previews");
  const listed = { BETTER_AUTH_TRUSTED_ORIGINS: "https://ann.example.com" };
  expect(problemsWith("*.preview.example.com", listed)).not.toContain("previews");
});

test("two environments may not open one state", async () => {
  const on = (host, pg) => ({ ...MINIMAL, engine: `ssh://${host}.test`, backend: { pg } });
  const synth = (pg) => project.describe({ staging: on("one", {}), production: on("two", pg) }).synth();
  for (const pg of [{}, { schema_name: "terraform_remote_state" }]) {
    const { code, output } = await synth(pg);
    expect([code, output]).toEqual([
      1,
      expect.stringMatching(/production.backend: .* same state as that of staging/),
    ]);
  }
  expect((await synth({ schema_name: "production" })).code).toBe(0);
});

test.for([
  [["no-such-program"], /no-such-program could not be run \(ENOENT\)/],
  [["sh", "-c", "echo KEY=hunter2; echo locked >&2; exit 3"], /sh exited with 3.*\nlocked/],
  [["echo", '{ "KEY": "hunter2" }'], /did not print NAME=value lines/],
  [["true"], /printed no secret/],
])("the secretsCommand %j is refused, and what it printed is not shown", ([command, expected]) => {
  const { fault } = runSecretsCommand("production", command, project.directory);
  expect(fault).toMatch(expected);
  expect(fault).not.toContain("hunter2");
});

test("synth lists the problems of every environment at once", async () => {
  const environments = {
    one: { ...withApp({ image: "app:latest" }), typo: 1 },
    two: { valkey: { image: "valkey:8.0.0" } },
  };
  const { code, output } = await project.describe(environments).synth();
  expect(code).toBe(1);
  expect(output.match(/^ {2}[\w.]+(?=:)/gm)).toEqual(["  one.app.image", "  one.typo", "  two.valkey.image"]);
});

test("a build that would be sent the secrets is refused", async () => {
  project.write("Dockerfile", "FROM scratch").write(".dockerignore", "cdktf.out\r\n");
  const { output } = await project.describe({ dev: { app: { build: { context: "." } } } }).synth();
  expect(output).toContain("The build would be sent .firsthop, where secrets");
});

test.for([
  [[3, 3, 5], false],
  [[3, 3, 6], true],
  [[3, 7, 20], true],
])(
  "Traefik %j is told to keep paths, if it knows how: %s, and never to drop api_key",
  ([version, expected]) => {
    const flags = traefikFlags({ version, https: false, readTimeoutMs: 1, idleTimeoutMs: 1, graceMs: 1 });
    expect(flags.includes("--entryPoints.web.http.sanitizePath=false")).toBe(expected);
    expect(flags.join()).not.toContain("HeadersStrategy");
  },
);
