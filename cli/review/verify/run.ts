import { isIP } from "node:net";
import { join } from "node:path";
import type Docker from "dockerode";
import { EDGE_SECRET_HEADER, readEnv } from "../../../middleware/env.ts";
import { PROBE_BUDGET, PROBE_HEADER, probeToken } from "../../../middleware/probe.ts";
import { POSTGRES } from "../../../postgres/config.ts";
import { isEdge, isRouted, portsOf } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { engineAddress } from "../../../stacks/engine/address.ts";
import { hostUnder } from "../../../traefik/hosts.ts";
import { CLIENT_IP_HEADER, EDGE } from "../../../traefik/layout.ts";
import { MAINTENANCE_HEADER } from "../../../traefik/maintenance.ts";
import { FORGEABLE_HEADERS } from "../../../traefik/routes.ts";
import { VALKEY } from "../../../valkey/config.ts";
import { nameOf, roleOf } from "../../host/engine/containers.ts";
import { type Host, openHost } from "../../host/host.ts";
import { deployedContainers } from "../../host/locate.ts";
import { limiterSecret } from "../../host/replica.ts";
import { synthesizeForReview } from "../../project/project.ts";
import { variablesOf } from "../../project/terraform/deployed.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { table } from "../../terminal/text.ts";
import { awaitFirstOrders } from "./first-order.ts";
import {
  type Check,
  FORGED_ADDRESS,
  isLoopback,
  isProbeAnswer,
  judgePlainSite,
  judgePorts,
  judgeRefusal,
  judgeSite,
  skipRefusal,
} from "./judge.ts";
import { addressOverSsh } from "./own-address.ts";
import { accepts, type Destination, get } from "./probe.ts";

interface Options extends OutputOptions {
  readonly connect?: string;
  readonly myAddress?: string;
}

/** Harmless on an app with no limiter. */
const PROBE_PATH = "/api/firsthop-probe";
const FORGED_HEADERS = Object.fromEntries(
  [CLIENT_IP_HEADER, "X-Forwarded-For", EDGE_SECRET_HEADER, ...FORGEABLE_HEADERS].map((name) => [
    name,
    FORGED_ADDRESS,
  ]),
);

export async function verify(id: string, options: Options): Promise<void> {
  const via = options.connect === undefined ? undefined : destination(options.connect);
  const stated = options.myAddress?.trim();
  if (stated !== undefined && !isIP(stated))
    throw new Failure(
      `--my-address ${JSON.stringify(stated)} is not an IP address. Write it like 203.0.113.7.`,
    );
  const project = await synthesizeForReview();
  const host = await openHost(id, project);
  const { environment } = host;
  const containers = await deployedContainers(host);
  const { limiter, healthPath } = environment.app;
  const newToken = limiter ? await tokenSource(host, containers) : undefined;
  const engine = engineAddress(environment, (path) => join(project.root, path));

  const sites = sitesOf(environment, limiter ? PROBE_PATH : healthPath);
  await awaitFirstOrders(
    environment,
    sites.map(({ url }) => url),
    via,
  );

  const checks: Check[] = [];
  const hosts = new Set<string>();
  for (const [index, { domain, url }] of sites.entries()) {
    const token = newToken && { [PROBE_HEADER]: newToken() };
    const ask = (headers = {}) =>
      get(url, { ...token, ...headers }, via).catch((error) => {
        throw new Failure(
          `${url.origin} does not answer (${error.message || error.code}). Check its DNS and the host's firewall, or pass --connect.`,
        );
      });
    const plain = await ask();
    if (plain.headers[MAINTENANCE_HEADER.toLowerCase()]) {
      throw new Failure(
        `${url.origin} is in maintenance, so its app cannot be checked from here. Let this machine in with "firsthop maintenance ${id} on --allow ADDRESS", or turn it off.`,
      );
    }
    hosts.add(plain.remoteAddress);
    if (!limiter) {
      checks.push(...judgePlainSite(domain, healthPath, plain), ...(index > 0 ? [] : [skipRefusal(domain)]));
      continue;
    }
    const forged = await ask(FORGED_HEADERS);
    const own = stated ? [stated] : [plain.localAddress];
    if (!stated && isProbeAnswer(plain) && plain.body.address !== plain.localAddress)
      own.push(...(await addressOverSsh(engine, plain.localAddress)));
    checks.push(...judgeSite({ domain, plain, forged, own: [...new Set(own)] }));
    if (index > 0 || !isProbeAnswer(plain)) continue;
    const replies = [plain, forged];
    while (replies.length <= PROBE_BUDGET.limit) replies.push(await ask());
    checks.push(judgeRefusal(domain, replies));
  }
  for (const address of hosts) checks.push(await closedPorts(address, environment, containers));

  report(options, {
    data: { environment: id, checks },
    text: table(checks.map(({ result, check, subject, detail }) => [result, check, subject, detail])),
    found: checks.some(({ result }) => result === "failed"),
  });
}

function destination(text: string): Destination {
  const address = text.trim();
  const [, host, port] = isIP(address)
    ? ["", address]
    : (/^\[?([\w.-]+|(?<=\[)[\da-f:]+)\]?(?::(\d+))?$/i.exec(address) ?? []);
  if (host && Number(port ?? 1) >= 1 && Number(port ?? 1) <= 65_535)
    return { host, port: port ? Number(port) : undefined };
  throw new Failure(
    `--connect ${JSON.stringify(text)} is not a host. Write it like 203.0.113.7 or host.example.com:8443.`,
  );
}

/** Tokens go by the host's clock, which need not agree with this machine's. */
async function tokenSource(
  { docker, runtime }: Host,
  containers: readonly Docker.ContainerInfo[],
): Promise<() => string> {
  const replica = containers.find((each) => isRouted(roleOf(each)) && each.State === "running");
  const given = variablesOf((await runtime.distant()).flatMap(({ env }) => env)).get("RATE_LIMIT_SECRET");
  const secret = replica
    ? await limiterSecret(docker.getContainer(replica.Id))
    : readEnv({ RATE_LIMIT_SECRET: given }, "RATE_LIMIT_SECRET");
  if (!secret) throw new Failure("No replica of the app is running within reach. Run firsthop status.");
  const { SystemTime } = await docker.info();
  const skew = Date.parse(SystemTime) - Date.now();
  return () => probeToken(secret, Date.now() + skew);
}

function sitesOf({ url, domains }: Environment, path: string): { domain: string; url: URL }[] {
  const first = new URL(url + path);
  return [first.hostname, ...domains.slice(1)].map((domain) => ({
    domain,
    url: Object.assign(new URL(first), { hostname: hostUnder(domain) }),
  }));
}

async function closedPorts(
  address: string,
  environment: Environment,
  containers: readonly Docker.ContainerInfo[],
): Promise<Check> {
  const edgePorts = environment.join ? Object.values(environment.ports) : portsOf(environment);
  const inner = [
    environment.app.port,
    environment.metrics.port,
    VALKEY.port,
    POSTGRES.port,
    EDGE.metricsPort,
  ];
  // What listens on this machine's own loopback is no sign of the environment.
  const tried = isLoopback(address) ? [] : [...new Set(inner)].filter((port) => !edgePorts.includes(port));
  const answering = await Promise.all(
    tried.map(async (port) => ((await accepts(address, port)) ? [String(port)] : [])),
  );
  const published = containers.flatMap((container) =>
    (container.Ports ?? [])
      .filter(
        ({ PublicPort }) => PublicPort && !(isEdge(roleOf(container)) && edgePorts.includes(PublicPort)),
      )
      .map(({ PublicPort }) => `${PublicPort} (${nameOf(container)})`),
  );
  return judgePorts(address, tried, [...new Set([...answering.flat(), ...published])]);
}
