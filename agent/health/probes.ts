/** The agent's requests to the edge and to the replicas, on the environment's own networks. */
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { connect, isIP } from "node:net";
import { text } from "node:stream/consumers";
import { EDGE } from "../../traefik/layout.ts";
import { MAINTENANCE_HEADER } from "../../traefik/maintenance.ts";
import { certificateOver } from "./certificates.ts";
import type { HealthConfig } from "./config.ts";
import type { CertificateStatus } from "./facts.ts";

const resolver = new Resolver({ timeout: 1000, tries: 1 });

/** Empty if nothing that has the name is running. */
export const addressesOf = (host: string) => resolver.resolve4(host).catch(() => []);

async function answerTo(request: http.ClientRequest): Promise<IncomingMessage> {
  const [response] = await once(request, "response");
  return response;
}

/** The metrics of each that answers, by its address. */
export async function scrape(
  addresses: readonly string[],
  port: number,
  signal: AbortSignal,
): Promise<Map<string, string>> {
  const found = new Map<string, string>();
  await Promise.allSettled(
    addresses.map(async (host) => {
      const response = await answerTo(http.get({ host, port, path: "/metrics", agent: false, signal }));
      found.set(host, await text(response));
    }),
  );
  return found;
}

export interface Visit {
  readonly status: number;
  readonly isInMaintenance: boolean;
}

/** Asks the edge at `address` for one of the site's paths. Undefined if there is no answer. */
export async function visit(
  address: string,
  { host, isHttps }: NonNullable<HealthConfig["site"]>,
  path: string,
  signal: AbortSignal,
): Promise<Visit | undefined> {
  const options = {
    host: address,
    path,
    headers: { host, "user-agent": "firsthop-agent" },
    agent: false,
    signal,
  };
  // The request holds nothing secret, and the certificate has a check of its own.
  const tls = { servername: isIP(host) ? "" : host, rejectUnauthorized: false };
  try {
    const response = await answerTo(
      isHttps
        ? https.get({ ...options, ...tls, port: EDGE.httpsPort })
        : http.get({ ...options, port: EDGE.httpPort }),
    );
    // Reading it to its end spares the app a broken connection.
    response.on("error", () => {}).resume();
    return {
      status: Number(response.statusCode),
      isInMaintenance: MAINTENANCE_HEADER.toLowerCase() in response.headers,
    };
  } catch {
    return undefined;
  }
}

/** One at a time, as the edge limits an address's connections. */
export async function certificatesAt(
  address: string,
  domains: readonly string[],
  signal: AbortSignal,
): Promise<CertificateStatus[]> {
  const found = [];
  for (const domain of domains) {
    const socket = connect({ host: address, port: EDGE.httpsPort, signal });
    const closed = new Promise((resolve) => socket.on("error", resolve).on("close", resolve));
    found.push(await certificateOver(socket, closed, domain));
  }
  return found;
}
