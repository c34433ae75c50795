import { isIP } from "node:net";
import { join } from "node:path";
import type Docker from "dockerode";
import { EDGE_SECRET_HEADER } from "../../../middleware/env.ts";
import { PROBE_BUDGET, PROBE_HEADER } from "../../../middleware/probe.ts";
import { POSTGRES } from "../../../postgres/config.ts";
import { isEdge, portsOf } from "../../../stacks/components/index.ts";
import { verifiedPath } from "../../../stacks/components/verifier.ts";
import { type Environment, hasApp } from "../../../stacks/description/environment.ts";
import { engineAddress } from "../../../stacks/engine/address.ts";
import { FORGEABLE_HEADERS } from "../../../traefik/address-headers.ts";
import { hostUnder } from "../../../traefik/hosts.ts";
import { CLIENT_IP_HEADER, EDGE } from "../../../traefik/layout.ts";
import { MAINTENANCE_HEADER } from "../../../traefik/maintenance.ts";
import { VALKEY } from "../../../valkey/config.ts";
import { nameOf, roleOf } from "../../host/engine/containers.ts";
import { openHost } from "../../host/host.ts";
import { deployedContainers } from "../../host/locate.ts";
import { findRoot } from "../../project/app.ts";
import { contextFor, synthesizeForReview } from "../../project/project.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { table } from "../../terminal/text.ts";
import { tokenSource, verifierLogin } from "./credentials.ts";
import { judgeUnknownSite, unknownSite } from "./edge-only.ts";
import { awaitFirstOrders } from "./first-order.ts";
import {
  asksForPassword,
  type Check,
  FORGED_ADDRESS,
  isDenied,
  isLoopback,
  isProbeAnswer,
  judgePassword,
  judgePlainSite,
  judgePorts,
  judgeRedirect,
  judgeRefusal,
  judgeSite,
  skipRefusal,
} from "./judge.ts";
import { addressOverSsh } from "./own-address.ts";
import { accepts, type Destination, get, type Reply } from "./probe.ts";

interface Options extends OutputOptions {
  readonly connect?: string;
  readonly myAddress?: string;
}

const REDIRECTED_PATH = "/firsthop-probe/a%20b?c=d&e=%2F";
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
  const project = await synthesizeForReview(findRoot(), contextFor(id));
  const host = await openHost(id, project);
  const { environment } = host;
  const containers = await deployedContainers(host);
  const { limiter, healthPath = "" } = environment.app ?? {};
  const newToken = limiter ? await tokenSource(host, containers) : undefined;
  const login = environment.basicAuth && (await verifierLogin(host, containers));
  const engine = engineAddress(environment, (path) => join(project.root, path));

  const sites = hasApp(environment) ? sitesOf(environment, verifiedPath(environment)) : [];
  const redirects = redirectsOf(environment);
  await awaitFirstOrders(
    environment,
    [...sites, ...redirects].map(({ url }) => url),
    via,
  );

  const checks: Check[] = [];
  const hosts = new Set<string>();
  for (const [index, { domain, url }] of sites.entries()) {
    const token = newToken && { [PROBE_HEADER]: newToken() };
    const ask = (headers = {}) => answerOf(url, { ...token, ...login, ...headers }, via);
    const plain = await ask();
    assertAdmitted(environment, url, plain);
    hosts.add(plain.remoteAddress);
    if (login) checks.push(judgePassword(domain, await answerOf(new URL("/", url), {}, via)));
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
  for (const { source, url, expected } of redirects)
    checks.push(...judgeRedirect(source, expected, await answerOf(url, {}, via)));
  if (!environment.app) {
    const unknown = unknownSite(environment, via);
    const reply = await answerOf(unknown.url, {}, unknown.via);
    hosts.add(reply.remoteAddress);
    checks.push(judgeUnknownSite(reply));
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

function answerOf(url: URL, headers: Record<string, string>, via?: Destination): Promise<Reply> {
  return get(url, headers, via).catch((error) => {
    throw new Failure(
      `${url.origin} does not answer (${error.message || error.code}). Check its DNS and the host's firewall, or pass --connect.`,
    );
  });
}

/** Throws if the edge kept the request from the app. */
function assertAdmitted({ id, limits }: Environment, { origin }: URL, reply: Reply): void {
  if (reply.headers[MAINTENANCE_HEADER.toLowerCase()]) {
    throw new Failure(
      `${origin} is in maintenance, so its app cannot be checked from here. Let this machine in with "firsthop maintenance ${id} on --allow ADDRESS", or turn it off.`,
    );
  }
  if (asksForPassword(reply)) {
    throw new Failure(
      `${origin} asks for a password, and does not let verify in. The host differs from the description: deploy it, or run "firsthop drift ${id}".`,
    );
  }
  if (limits.deny?.length && isDenied(reply)) {
    throw new Failure(
      `${origin} answers 403, as it does to an address in limits.deny. Verify from a machine that is not on that list.`,
    );
  }
}

function redirectsOf({ url, redirects }: Environment): { source: string; url: URL; expected: URL }[] {
  const at = (hostname: string) => Object.assign(new URL(url + REDIRECTED_PATH), { hostname });
  return Object.entries(redirects).map(([source, target]) => ({
    source,
    url: at(hostUnder(source)),
    expected: at(target),
  }));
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
    ...(environment.app ? [environment.app.port] : []),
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
