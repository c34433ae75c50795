/** Every way to break an invariant. Waivers name these codes, so they never change. */
export const CODES = {
  "trusted-forwarder": {
    risk: "Traefik would believe a client's own forwarding headers, so a client could pick its address.",
    fix: "Remove the option. Traefik must be the first hop.",
  },
  "proxy-protocol": {
    risk: "Traefik would take the client's address from the connection's first bytes, which the sender writes.",
    fix: "Remove the option. Traefik must be the first hop.",
  },
  "insecure-edge": {
    risk: "Traefik would skip a check, or show its API, which holds the edge's proof, to others.",
    fix: "Remove the option, and keep the API on the admin entry point, on loopback.",
  },
  "published-port": {
    risk: "Traffic could arrive without passing Traefik's flood limit or getting a true address.",
    fix: "Remove the port, and reach the container through Traefik or an SSH tunnel.",
  },
  "routing-mesh": {
    risk: "Swarm's routing mesh hides clients' addresses, so they would all share one budget.",
    fix: "Keep publish_mode host on Traefik's ports.",
  },
  "edge-proof": {
    risk: "The limiter could not tell the edge from a neighbour that passes off a client's address.",
    fix: "Give EDGE_SECRET to the app's replicas alone, and keep the headers middleware on their routes.",
  },
  "host-access": {
    risk: "Whoever breaks into the container would control the host and every secret on it.",
    fix: "Remove the Docker socket, the host's namespaces and privileged mode.",
  },
  "client-ip-header": {
    risk: "The limiter would count by an address that clients choose, or by none.",
    fix: "Leave CLIENT_IP_HEADER, and the header that it names, as generated.",
  },
  "network-isolation": {
    risk: "The stores, or the app's port, could be reached from the edge or from outside.",
    fix: "Keep the app and data networks internal, the stores on data alone, Traefik off it, and each accessory on the networks that its settings give it.",
  },
  "valkey-image": {
    risk: "The config and the limiter's script are made for the official Valkey 9.",
    fix: "Use valkey/valkey, or a mirror of it, with a full 9.x.y tag.",
  },
  "valkey-persistence": {
    risk: "A restart would lose counters, sessions and queued jobs.",
    fix: "Keep appendonly yes.",
  },
  "valkey-eviction": {
    risk: "A full Valkey would silently drop counters, sessions and jobs.",
    fix: "Keep maxmemory-policy noeviction, and raise valkey.maxMemoryMb for more room.",
  },
  "valkey-password": {
    risk: "Anything on the data network could read sessions and reset counters.",
    fix: "Keep the default user off, and give every other user a password.",
  },
  "flood-limit": {
    risk: "One client could flood this route, or use up everyone's budget.",
    fix: "Put flood-rate and flood-in-flight on the router, keep it on web or websecure, and set sizes with the flood setting.",
  },
  "secret-in-config": {
    risk: "It would be in the repository, the synthesized JSON and plans.",
    fix: "Name it in app.secrets, or use a sensitive variable with no default. Then change the secret.",
  },
  "secret-exposed": {
    risk: "It would show in plans, process lists, labels or an image's history.",
    fix: "Pass it in env, and keep its variable sensitive.",
  },
  "data-not-kept": {
    risk: "Replacing the container, or one wrong deploy, would remove its data.",
    fix: "Keep the data on its named volume, with prevent_destroy. To remove data on purpose, set allowDataLoss.",
  },
  "not-pinned": {
    risk: "Volumes stay on their node, so on another one the service would start with no data or routes.",
    fix: "Keep the generated placement constraint.",
  },
  "shared-volume": {
    risk: "Two servers writing to one volume corrupt it.",
    fix: "Give each its own volume, or mount it read-only.",
  },
  "create-before-destroy": {
    risk: "The old and the new container would run on one volume at once.",
    fix: "Remove create_before_destroy, or the dependency that passes it on. Depend on services.ready instead.",
  },
  "must-run": {
    risk: "With must_run, a mere plan deletes the container if it is stopped.",
    fix: "Keep must_run false.",
  },
  "private-file": {
    risk: "Whoever can read the repository or pull the image would have the secrets or the data.",
    fix: 'List it in .gitignore and .dockerignore. If it was committed, run "git rm -r --cached" on it, and replace the secrets.',
  },
  unreadable: {
    risk: "It cannot be judged from the synthesized JSON, so it could break any invariant.",
    fix: "Write the value out, in the description or in a plain override.",
  },
} as const;

export type Code = keyof typeof CODES;

export interface Violation {
  readonly code: Code;
  /** A Terraform address, such as `docker_container.valkey`. For `private-file`, a path. */
  readonly resource: string;
  readonly problem: string;
}
