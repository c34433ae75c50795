/** Where things are inside the edge container. High ports, because Traefik does not run as root. */
export const EDGE = {
  user: "65532:65532",
  httpPort: 8080,
  httpsPort: 8443,
  /** Ping and the read-only API, on the container's own loopback. */
  admin: "127.0.0.1:8082",
  /** Prometheus metrics and nothing else. Never published. */
  metricsPort: 8083,
  routesDirectory: "/routes",
  routesFile: "/routes/routes.yml",
  /** Who has which domain. Traefik does not watch a folder in its folder, so a change there reloads nothing. */
  sitesDirectory: "/routes/sites",
  certificatesDirectory: "/certificates",
  acmeFile: "/certificates/acme.json",
  acmeAuthorityFile: "/certificates/acme-authority.pem",
  acmeResolver: "acme",
} as const;

export const LOOPBACK = "127.0.0.1";

/** A published port, and the entry point on loopback that its connections are handed to. HTTP routers name that one. */
export interface Listener {
  readonly publicName: string;
  readonly publicPort: number;
  readonly name: string;
  readonly address: string;
}

export function listeners(https: boolean): Listener[] {
  const listener = (name: string, publicPort: number, port: number) => ({
    publicName: `public-${name}`,
    publicPort,
    name,
    address: `${LOOPBACK}:${port}`,
  });
  return [
    listener("web", EDGE.httpPort, 18_080),
    ...(https ? [listener("websecure", EDGE.httpsPort, 18_443)] : []),
  ];
}

export const askAdmin = (path: string) => [
  ..."wget -q -Y off -O -".split(" "),
  `http://${EDGE.admin}${path}`,
];

/** Traefik sets this from the TCP connection, whatever the client sent. */
export const CLIENT_IP_HEADER = "X-Real-Ip";
