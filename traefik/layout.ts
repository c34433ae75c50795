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
  certificatesDirectory: "/certificates",
  acmeFile: "/certificates/acme.json",
  acmeAuthorityFile: "/certificates/acme-authority.pem",
  acmeResolver: "acme",
} as const;

/** Traefik sets this from the TCP connection, whatever the client sent. */
export const CLIENT_IP_HEADER = "X-Real-Ip";
