/** Which engine an environment is on, with no engine to ask. */
import { createHash } from "node:crypto";
import { mkdirSync } from "node:fs";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { clashesOf } from "../../cli/review/check/neighbours.ts";
import { destinationFaults } from "../../cli/setup/doctor/destination.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { currentContext, dockerLogin } from "../../stacks/engine/docker-config.ts";
import { Project } from "../support/project.ts";
import { inProcessSynth, MINIMAL } from "../support/synthesis.ts";

const config = new Project();
const synth = inProcessSynth();
const read = (id, changes) => readDescription(id, { ...MINIMAL, tls: false, ...changes }).environment;
const set = (variables) => Object.entries(variables).map(([name, value]) => vi.stubEnv(name, value));

function store(name, Host, tlsFiles = []) {
  const id = createHash("sha256").update(name).digest("hex");
  const write = (folder, file, content) => {
    mkdirSync(config.path(folder), { recursive: true });
    config.write(`${folder}/${file}`, content);
  };
  write(`contexts/meta/${id}`, "meta.json", JSON.stringify({ Name: name, Endpoints: { docker: { Host } } }));
  for (const file of tlsFiles) write(`contexts/tls/${id}/docker`, `${file}.pem`, "");
}
store("desktop", "unix:///desktop.sock");
store("far", "ssh://deploy@far.test");
store("tls", "tcp://far.test:2376", ["ca", "cert", "key"]);
store("keyless", "tcp://far.test:2376", ["ca"]);
const auths = { "https://index.docker.io/v1/": { auth: btoa("me:pass:word") }, "ghcr.io": {} };
config.write("config.json", JSON.stringify({ currentContext: "desktop", auths }));

beforeEach(() => void set({ DOCKER_CONFIG: config.directory, DOCKER_HOST: "", DOCKER_CONTEXT: "" }));
afterEach(() => void vi.unstubAllEnvs());
afterAll(() => config.remove());

test.for([
  [{}, { name: "desktop", host: "unix:///desktop.sock" }],
  [{ DOCKER_CONTEXT: "far" }, { name: "far", host: "ssh://deploy@far.test" }],
  [{ DOCKER_CONTEXT: "default" }, { name: "default" }],
  [{ DOCKER_CONTEXT: "far", DOCKER_HOST: "unix:///a.sock", DOCKER_CERT_PATH: "/a" }, { name: "default" }],
  [{ DOCKER_HOST: "far.test" }, { name: "default", host: "tcp://far.test:2375" }],
  [
    { DOCKER_CONTEXT: "tls" },
    { name: "tls", host: "tcp://far.test:2376", certPath: expect.stringMatching(/docker$/) },
  ],
  [
    { DOCKER_CONTEXT: "keyless" },
    expect.objectContaining({ problem: expect.stringContaining("cert.pem and key.pem") }),
  ],
])("with %j, the context is docker's", ([variables, context]) => {
  set(variables);
  expect(currentContext()).toEqual(context);
});

test("the recorded description is the same in every context", () => {
  const records = ["default", "far", "tls"].map((DOCKER_CONTEXT) => {
    set({ DOCKER_CONTEXT });
    return synth().json.resource.terraform_data.description.input;
  });
  expect(records).toEqual([records[0], records[0], records[0]]);
});

test("a login is read from the config where there is no helper", () => {
  expect(dockerLogin("docker.io")).toEqual({ username: "me", password: "pass:word" });
  expect([dockerLogin("ghcr.io"), dockerLogin("quay.io")]).toEqual([undefined, undefined]);
});

test.for([
  ["production", {}, {}, 'at unix:///desktop.sock (from the Docker context "desktop")'],
  ["production", {}, { DOCKER_HOST: "ssh://me@LOCALHOST" }, "(from DOCKER_HOST)"],
  ["production", {}, { DOCKER_CONTEXT: "far" }],
  ["production", { engine: "unix:///desktop.sock" }, {}],
  ["dev", {}, {}],
])("doctor judges where %s would go, given %j and %j", ([id, changes, variables, fault]) => {
  set(variables);
  expect(destinationFaults(read(id, changes))).toEqual(fault ? [expect.stringContaining(fault)] : []);
});

test.for([
  [{ engine: "ssh://a@host.test" }, { engine: "ssh://b@HOST.test:22" }, /port 80 too, on the same engine/],
  [{ engine: "unix:///var/run/docker.sock" }, { engine: "unix:///run//docker.sock" }, /port 80/],
  [{ engine: "ssh://one", swarm: { edges: ["ssh://two"] } }, { engine: "ssh://two" }, /port 80/],
  [{ name: "shop" }, { name: "shop", ports: { http: 81 } }, /named "shop" too/],
  [{ engine: "ssh://host.test" }, { engine: "ssh://host.test:2222" }],
  [{ address: "192.0.2.1" }, { address: "192.0.2.2" }],
])("check judges %j beside %j", ([one, two, problem]) => {
  const all = [read("one", one), read("two", two)];
  const problems = clashesOf(all[0], all).map((clash) => clash.problem);
  expect(problems).toEqual(problem ? [expect.stringMatching(problem)] : []);
});

test("two environments with no engine synthesize, and check exits 2", async () => {
  const { code, output } = await config.describe({ one: MINIMAL, two: MINIMAL }).firsthop("check", "one");
  expect([code, output]).toEqual([2, expect.stringMatching(/shared-engine.*two publishes port 80 too/)]);
}, 120_000);

test("a swarm's nodes get the Docker Hub login for each private image, under the name that engines know", () => {
  const registries = [{ address: "registry-1.docker.io", username: "team", passwordSecret: "HUB" }];
  const { json } = synth({ swarm: true, registries, edge: { image: "team/traefik:v3.7.1" } });
  const { app, edge, valkey } = json.resource.docker_service;
  const server = "https://index.docker.io/v1/";
  expect([app, edge, valkey].map(({ auth }) => auth?.server_address)).toEqual([server, server, undefined]);
});
