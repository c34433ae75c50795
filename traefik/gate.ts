/**
 * Traefik's HTTP server cannot count a client's connections, but a TCP router can. So each public port has one,
 * which hands the connection, with the client's address, to the HTTP entry point on Traefik's own loopback.
 */
import { type Listener, listeners } from "./layout.ts";
import { isAtLeast } from "./version.ts";

export interface GateSettings {
  readonly version: readonly number[];
  readonly https: boolean;
  /** At once from one address, on the port that serves the app. */
  readonly connections: number;
}

type Section = Readonly<Record<string, object>>;
export type Gate = Readonly<Record<"routers" | "middlewares" | "services", Section>> & {
  readonly serversTransports?: Section;
};

/** Starts the name of each part of the gate. */
const GATE_PREFIX = "flood-connections";

/** Lets a client that is still uploading read an early answer before its connection is reset. */
const LINGER_MS = 500;

const gateName = ({ name }: Listener) => `${GATE_PREFIX}-${name}`;

export function connectionGate({ version, https, connections }: GateSettings): Gate {
  const each = (part: (listener: Listener) => object) =>
    Object.fromEntries(listeners(https).map((listener) => [gateName(listener), part(listener)]));
  // Each port counts apart, and beside HTTPS the plain one only redirects.
  const amount = ({ name }: Listener) => (https && name === "web" ? Math.ceil(connections / 4) : connections);
  const proxyProtocol = { version: 2 };
  // Traefik moved these two settings from the service to its transport.
  const hasTransport = isAtLeast(version, [3, 5, 2]);
  const handOver = hasTransport
    ? { serversTransport: GATE_PREFIX }
    : { proxyProtocol, terminationDelay: LINGER_MS };
  return {
    routers: each((listener) => ({
      entryPoints: [listener.publicName],
      // With no TLS router beside it, this takes a connection before its first byte is read.
      rule: "HostSNI(`*`)",
      middlewares: [gateName(listener)],
      service: gateName(listener),
    })),
    middlewares: each((listener) => ({ inFlightConn: { amount: amount(listener) } })),
    services: each(({ address }) => ({ loadBalancer: { servers: [{ address }], ...handOver } })),
    ...(hasTransport && {
      serversTransports: { [GATE_PREFIX]: { proxyProtocol, terminationDelay: `${LINGER_MS}ms` } },
    }),
  };
}
