/** The requests that verify sends: each on a connection of its own, bounded in time and size. */
import { request as httpRequest, type IncomingHttpHeaders } from "node:http";
import { request as httpsRequest } from "node:https";
import { connect, isIP } from "node:net";
import { checkServerIdentity, connect as connectTls, type TLSSocket } from "node:tls";

export interface Destination {
  readonly host: string;
  readonly port?: number;
}

export interface Reply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Empty unless it is a JSON object. */
  readonly body: Readonly<Record<string, unknown>>;
  readonly localAddress: string;
  readonly remoteAddress: string;
  readonly tls?: { readonly fault?: string; readonly validTo: string; readonly isPlaceholder?: boolean };
}

const TIMEOUT_MS = 10_000;
const KNOCK_TIMEOUT_MS = 2000;
const MOST_BYTES = 4096;

export function get(url: URL, headers: Readonly<Record<string, string>>, via?: Destination): Promise<Reply> {
  const isTls = url.protocol === "https:";
  return new Promise((resolve, reject) => {
    const options = {
      headers: { host: url.host, ...headers },
      agent: false,
      signal: AbortSignal.timeout(TIMEOUT_MS),
      ...(via && { hostname: via.host, port: via.port ?? url.port }),
      servername: isIP(url.hostname) ? "" : url.hostname,
      // A bad certificate is a finding, and the other checks still run. The token opens nothing but the probe.
      rejectUnauthorized: false,
      checkServerIdentity: (_name: string, certificate: Parameters<typeof checkServerIdentity>[1]) =>
        checkServerIdentity(url.hostname, certificate),
    };
    const request = (isTls ? httpsRequest : httpRequest)(url, options, async (response) => {
      const socket = response.socket as TLSSocket;
      const { localAddress = "", remoteAddress = "" } = socket;
      const tls = isTls
        ? {
            fault: socket.authorized ? undefined : String(socket.authorizationError),
            validTo: socket.getPeerCertificate().valid_to,
            isPlaceholder: isPlaceholder(socket),
          }
        : undefined;
      const body = await jsonOf(response.setEncoding("utf8"));
      resolve({
        status: response.statusCode ?? 0,
        headers: response.headers,
        body,
        localAddress,
        remoteAddress,
        tls,
      });
    });
    request.on("error", reject).end();
  });
}

async function jsonOf(chunks: AsyncIterable<string>): Promise<Reply["body"]> {
  let text = "";
  try {
    for await (const chunk of chunks) {
      text += chunk;
      if (text.length > MOST_BYTES) return {};
    }
    return { ...JSON.parse(text) };
  } catch {
    return {};
  }
}

/** Whether Traefik shows the certificate that it makes up for a name that has none. Sends no request. */
export function servesPlaceholder(url: URL, via?: Destination): Promise<boolean> {
  return new Promise((resolve) => {
    const options = {
      host: via?.host ?? url.hostname,
      port: via?.port ?? Number(url.port || 443),
      servername: isIP(url.hostname) ? "" : url.hostname,
      rejectUnauthorized: false,
      timeout: TIMEOUT_MS,
    };
    const socket = connectTls(options, () => resolve(isPlaceholder(socket)));
    for (const event of ["secureConnect", "timeout", "error"]) socket.on(event, () => socket.destroy());
    socket.on("close", () => resolve(false));
  });
}

function isPlaceholder(socket: TLSSocket): boolean {
  return socket.getPeerCertificate().subject?.CN === "TRAEFIK DEFAULT CERT";
}

/** Connects, and sends nothing. */
export function accepts(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, timeout: KNOCK_TIMEOUT_MS }, () => resolve(true));
    for (const event of ["connect", "timeout", "error"]) socket.on(event, () => socket.destroy());
    socket.on("close", () => resolve(false));
  });
}
