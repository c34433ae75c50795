/** Each invariant, broken through an override, stops the synth. */
import { readFileSync } from "node:fs";
import { Aspects } from "cdktf";
import { afterEach, expect, test, vi } from "vitest";
import { KINDS } from "../../cli/review/drift/kinds.ts";
import { App, Container, TerraformStack } from "../../stacks/cdktf.ts";
import { Deployment } from "../../stacks/index.ts";
import { checkStack } from "../../stacks/invariants/check.ts";
import { CODES } from "../../stacks/invariants/codes.ts";
import { expression } from "../../stacks/terraform/templates.ts";
import { REPO } from "../support/run.ts";
import { inProcessSynth, MINIMAL } from "../support/synthesis.ts";

const synth = inProcessSynth();
afterEach(() => vi.unstubAllEnvs());

const ROUTES = "locals.step_switch.routes.http";
const TCP = "locals.step_switch.routes.tcp";
const SECRET = expression("local.secret_RATE_LIMIT_SECRET");
const override =
  (path, value) =>
  ({ stack }) =>
    stack.addOverride(path, value);
const container = (name, key, value) => override(`resource.docker_container.${name}.${key}`, value);
const add = (name, key, item) => (parts) =>
  parts[name].addOverride(key, [...parts[name][`${key}Input`], item]);
const flag = (text) => add("edge", "command", text);
const directive =
  (line) =>
  ({ valkey }) =>
    valkey.addOverride("env", [`${valkey.envInput[0]}\n${line}`]);
const own =
  (settings) =>
  ({ stack }) =>
    new Container(stack, "own", { name: "own", image: "own:1", ...settings });
const on = (...keys) => keys.map((key) => ({ name: expression(`docker_network.${key}.id`) }));

const BREAKS = [
  ["trusted-forwarder", "edge", flag("--entrypoints.web.forwardedHeaders.trustedIPs=10.0.0.0/8")],
  ["trusted-forwarder", "edge", add("edge", "env", "TRAEFIK_ENTRYPOINTS_WEB_FORWARDEDHEADERS_INSECURE=true")],
  ["proxy-protocol", "edge", flag("--entryPoints.websecure.proxyProtocol.trustedIPs=10.0.0.1")],
  ["proxy-protocol", "edge", flag("--entryPoints.public-web.proxyProtocol.trustedIPs=127.0.0.1")],
  ["proxy-protocol", "edge", flag("--entryPoints.admin.proxyProtocol.trustedIPs=127.0.0.1")],
  ["proxy-protocol", "edge", flag("--entryPoints.web.address=:18080")],
  ["proxy-protocol", "edge", flag("--entryPoints.web.proxyProtocol.insecure")],
  ["proxy-protocol", "edge", add("edge", "env", "TRAEFIK_ENTRYPOINTS_WEB_PROXYPROTOCOL_TRUSTEDIPS=10.0.0.1")],
  ["flood-limit", "step_switch", override(`${ROUTES}.routers.app.middlewares`, null)],
  ["flood-limit", "step_switch", override(`${ROUTES}.routers.app.entryPoints`, ["public-websecure"])],
  ["flood-limit", "step_switch", flag("--entryPoints.public-websecure.asDefault")],
  ["flood-limit", "step_switch", override(`${TCP}.routers.own`, { rule: "HostSNI(`*`)", service: "own" })],
  ["flood-limit", "step_switch", override(`${TCP}.routers.flood-connections-web.middlewares`, null)],
  [
    "flood-limit",
    "step_switch",
    override(`${TCP}.services.flood-connections-web.loadBalancer.servers`, [{ address: "127.0.0.1:8082" }]),
  ],
  ["unreadable", "edge", container("edge", "entrypoint", ["sh", "-c", "traefik --api.insecure"])],
  ["insecure-edge", "edge", flag("--api.insecure")],
  ["insecure-edge", "step_switch", override(`${ROUTES}.routers.admin.entryPoints`, ["web"])],
  ["published-port", "app", container("app", "ports", [{ internal: 3000, external: 3000 }])],
  ["published-port", "edge", container("edge", "ports", [{ internal: 8083, external: 8083 }])],
  ["published-port", "own", own({ networkMode: "host" })],
  ["edge-proof", "own", own({ env: [`PROOF=${expression("sha256(local.secret_EDGE_SECRET)")}`] })],
  ["edge-proof", "app", add("app", "env", "EDGE_SECRET=")],
  [
    "edge-proof",
    "step_switch",
    override(`${ROUTES}.middlewares.headers.headers.customRequestHeaders.X-Firsthop-Edge`, ""),
  ],
  ["host-access", "own", own({ volumes: [{ hostPath: "/var/run/docker.sock", containerPath: "/socket" }] })],
  ["client-ip-header", "app", add("app", "env", "CLIENT_IP_HEADER=CF-Connecting-IP")],
  [
    "client-ip-header",
    "step_switch",
    override(`${ROUTES}.middlewares.headers.headers.customRequestHeaders.x-real-ip`, ""),
  ],
  ["network-isolation", "data", override("resource.docker_network.data.internal", false)],
  ["network-isolation", "valkey", container("valkey", "networks_advanced", on("data", "outbound"))],
  [
    "network-isolation",
    "edge",
    container("edge", "networks_advanced", [{ name: "firsthop-production-data" }]),
  ],
  ["valkey-image", "valkey", override("resource.docker_image.valkey.name", "valkey/valkey:8.1.3")],
  ["valkey-image", "valkey", container("valkey", "image", "someone/valkey:9.1.2")],
  ["valkey-persistence", "valkey", directive("APPENDONLY no")],
  ["valkey-eviction", "valkey", directive('maxmemory-policy "allkeys-lru"')],
  ["valkey-password", "valkey", directive("user default on nopass ~* +@all")],
  [
    "flood-limit",
    "step_switch",
    override(`${ROUTES}.routers.extra`, { rule: "Path(`/x`)", service: "noop@internal" }),
  ],
  ["flood-limit", "step_switch", override(`${ROUTES}.middlewares.flood-rate.rateLimit.average`, 0)],
  [
    "flood-limit",
    "step_switch",
    override(`${ROUTES}.middlewares.flood-rate.rateLimit.sourceCriterion.ipStrategy.depth`, 1),
  ],
  ["secret-in-config", "app", add("app", "env", "SMTP_URL=smtp://mail:hunter2hunter2@mail.example.com")],
  ["secret-in-config", "EDGE_SECRET", override("variable.EDGE_SECRET.default", "hunter2")],
  ["secret-in-config", "valkey", directive("requirepass hunter2")],
  ["secret-exposed", "app", container("app", "command", ["serve", SECRET])],
  ["secret-exposed", "own", own({ labels: [{ label: "key", value: SECRET }] })],
  ["secret-exposed", "url", override("output.url.value", expression("nonsensitive(var.EDGE_SECRET)"))],
  [
    "data-not-kept",
    "postgres",
    container("postgres", "mounts", [{ type: "tmpfs", target: "/var/lib/postgresql" }]),
  ],
  ["data-not-kept", "valkey", override("resource.docker_volume.valkey.lifecycle.prevent_destroy", false)],
  [
    "shared-volume",
    "own",
    own({ volumes: [{ volumeName: "firsthop-production-valkey", containerPath: "/data" }] }),
  ],
  ["shared-volume", "postgres", container("postgres", "count", 2)],
  ["create-before-destroy", "postgres", container("postgres", "lifecycle.create_before_destroy", true)],
  [
    "create-before-destroy",
    "valkey",
    override("resource.terraform_data.release.depends_on", ["docker_container.valkey"]),
  ],
  ["must-run", "valkey", container("valkey", "must_run", true)],
  ["unreadable", "edge", flag("--configFile=/tmp/traefik.yml")],
  ["unreadable", "valkey", container("valkey", "command", ["valkey-server --appendonly no"])],
  ["unreadable", "app", container("app", "dynamic.ports", { for_each: [1], content: { internal: 3000 } })],
];

const service = (name, path, value) => override(`resource.docker_service.${name}.${path}`, value);
const SPEC = "task_spec.container_spec";

const SWARM_BREAKS = [
  [
    "routing-mesh",
    "edge",
    service("edge", "endpoint_spec.ports", [{ target_port: 8080, published_port: 80 }]),
  ],
  [
    "published-port",
    "app",
    service("app", "endpoint_spec.ports", [{ target_port: 3000, publish_mode: "host" }]),
  ],
  ["not-pinned", "postgres", service("postgres", "task_spec.placement", null)],
  ["shared-volume", "valkey", service("valkey", "mode.replicated.replicas", 2)],
  ["create-before-destroy", "valkey", service("valkey", "update_config", { order: "start-first" })],
  ["network-isolation", "valkey", service("valkey", "task_spec.networks_advanced", on("data", "public"))],
  ["network-isolation", "data", override("resource.docker_network.data.options", null)],
  [
    "host-access",
    "tools",
    service("tools", `${SPEC}.mounts`, [{ type: "bind", source: "/run/docker.sock", target: "/s" }]),
  ],
  [
    "trusted-forwarder",
    "edge",
    service("edge", `${SPEC}.env.TRAEFIK_ENTRYPOINTS_WEB_FORWARDEDHEADERS_INSECURE`, "true"),
  ],
  [
    "unreadable",
    "edge",
    service("edge", `${SPEC}.configs`, [{ config_id: "1", file_name: "/etc/traefik/traefik.yml" }]),
  ],
  ["unreadable", "app", service("app", "endpoint_spec.dynamic.ports", { for_each: [1], content: {} })],
  ["client-ip-header", "app", service("app", `${SPEC}.env.CLIENT_IP_HEADER`, "CF-Connecting-IP")],
  ["valkey-image", "valkey", service("valkey", `${SPEC}.image`, "someone/valkey:9.1.2")],
  [
    "valkey-eviction",
    "valkey",
    service("valkey", `${SPEC}.env.VALKEY_CONFIG`, "maxmemory-policy allkeys-lru"),
  ],
  ["secret-exposed", "app", service("app", `${SPEC}.args`, [SECRET])],
  ["secret-in-config", "app", service("app", `${SPEC}.env.MAIL_PASSWORD`, "hunter2hunter2")],
  ["data-not-kept", "valkey", service("valkey", `${SPEC}.mounts`, [{ type: "tmpfs", target: "/data" }])],
].map((each) => [...each, { swarm: true }]);

test.for([...BREAKS, ...SWARM_BREAKS])(
  "%s at %s stops the synth",
  ([code, name, customize, description = {}]) => {
    const withoutTheSecret = "^(?![^]*hunter2)[^]*";
    const finding = `${code} at \\w+\\.${name}: .*\n +Risk: .+\n +Fix: .+`;
    expect(() => synth(description, customize)).toThrow(new RegExp(withoutTheSecret + finding));
  },
);

test("every code is broken above, and every code and kind of drift is in the manual", () => {
  expect(new Set([...BREAKS, ...SWARM_BREAKS].map(([code]) => code)).add("private-file")).toEqual(
    new Set(Object.keys(CODES)),
  );
  for (const [page, names] of Object.entries({ security: CODES, ci: KINDS })) {
    const text = [page, "swarm"].map((each) => readFileSync(`${REPO}/docs/${each}.md`, "utf8")).join();
    expect(Object.keys(names).filter((name) => !text.includes(`\`${name}\``))).toEqual([]);
  }
});

test("a Deployment in a user's own stack is held to them too, after aspects", () => {
  const app = new App();
  const { services } = new Deployment(new TerraformStack(app, "own"), MINIMAL);
  Aspects.of(TerraformStack.of(services)).add({
    visit: (node) => node === services.valkey && node.addOverride("publish_all_ports", true),
  });
  expect(() => app.synth()).toThrow("published-port at docker_container.valkey");
});

test("a secret's value is found under any name", () => {
  vi.stubEnv("TF_VAR_BETTER_AUTH_SECRET", "correct horse battery staple");
  expect(() => synth({ app: { env: { NOTE: "is correct horse battery staple" } } })).toThrow(
    "The value of BETTER_AUTH_SECRET is written out",
  );
});

test("a waiver needs a reason, and covers one code at one resource", () => {
  const waiver = {
    code: "published-port",
    resource: "docker_container.app",
    reason: "A debugger, on loopback",
  };
  const stale = { ...waiver, resource: "docker_container.gone" };
  const publish = container("app", "ports", [{ internal: 9229, ip: "127.0.0.1" }]);
  const { json, environment } = synth({ waivers: [waiver, stale] }, publish);
  expect(checkStack(json, environment)).toMatchObject({ findings: [], waived: [waiver], unused: [stale] });
  expect(() => synth({ waivers: [stale] }, publish)).toThrow("published-port at docker_container.app");
  expect(() => synth({ waivers: [{ ...waiver, reason: " " }] }, publish)).toThrow("says too little");
});

test("ordinary text, settings and neighbours raise no alarm", () => {
  const env = {
    NOTE: "--api.insecure=true forwardedHeaders.trustedIPs proxyProtocol /var/run/docker.sock appendonly no",
    TEMPLATE: `${expression("docker_container.valkey.id")} ${SECRET} nonsensitive(`,
    WORDS: "docker_container.postgres.id and local.secret_EDGE_SECRET",
    RESET_PASSWORD: "/account/reset-password-2",
    SHOW_PASSWORD: "false",
    PASSWORD_MIN_LENGTH: "12",
    NEXT_PUBLIC_MAPS_API_KEY: "pk0123456789abcdef",
    HINT: "Write it like postgres://user:password@host/db, or see https://example.com:8443/@team",
  };
  const description = {
    app: { env, command: ["serve", "--insecure", SECRET], secrets: ["SMTP_URL"], secretsAsFiles: true },
    domain: "insecure.example.com",
    tls: { email: "proxyprotocol.insecure@example.com" },
    workers: { valkey: { command: ["work"] } },
    valkey: { image: "mirror.example.com/valkey/valkey:9.1.2" },
    registries: [{ address: "mirror.example.com", username: "deploy", passwordSecret: "REGISTRY_TOKEN" }],
  };
  const reader = own({
    networksAdvanced: on("data"),
    volumes: [{ volumeName: "firsthop-production-valkey", containerPath: "/data", readOnly: true }],
  });
  const router = override(`${ROUTES}.routers.own`, {
    entryPoints: ["websecure"],
    rule: "Path(`/own`)",
    middlewares: ["flood-rate", "flood-in-flight"],
    service: "noop@internal",
  });
  const { json, environment } = synth(description, (parts) =>
    [reader, router, flag("--api.insecure=false")].map((each) => each(parts)),
  );
  expect(checkStack(json, environment).findings).toEqual([]);
});

test.for([
  { swarm: true },
  { valkey: "external" },
  { swarm: true, valkey: "external", postgres: "external" },
])("%j raises no alarm", (description) => {
  const { json, environment } = synth({
    ...description,
    app: { env: { NOTE: "{{ x }}" }, secretsAsFiles: true },
  });
  expect(checkStack(json, environment).findings).toEqual([]);
});
