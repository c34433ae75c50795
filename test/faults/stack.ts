/** The example on two replicas with a worker: what the faults, the soak and the backups are tried on. */
import { expect, vi } from "vitest";
import { valkeyCli } from "../../valkey/scripts.ts";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { cookiesOf, send } from "../support/http.ts";
import { containers, docker, HOST, HOST_V6, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";
import { REPO } from "../support/run.ts";

export const REPLICAS = 2;
/** What one anonymous address may send to the API, in a window that outlasts any fault. */
export const LIMIT = 10;
export const PASSWORD = "correct horse battery staple";
const IMAGE = "firsthop-lab/example:1.0.0";

export const eventually = (check, timeout = 90_000) => vi.waitFor(check, { timeout, interval: 250 });

let networks = 0;
/** Options for `visit`: an IPv6 /64 that no limiter has seen. IPv4 has too few for that. */
export function unusedClient() {
  networks++;
  const from = `2001:db8:${(0xc00 + (networks >> 16)).toString(16)}:${(networks & 0xffff).toString(16)}::1`;
  return { to: HOST_V6, from };
}

export class ExampleStack {
  project = new Project(SECRETS);
  host = HOST;

  constructor(id, port, changes = {}) {
    Object.assign(this, { id, port, changes, name: `firsthop-${id}`, site: `http://app.test:${port}` });
    this.project.describe({ [id]: this.description() });
  }

  description({ app, ...more } = {}) {
    return fixtureEnvironment(this.port, {
      app: { image: IMAGE, replicas: REPLICAS, migrate: ["node", "migrate.js"], ...app },
      workers: { jobs: { command: ["node", "worker.js"] } },
      limits: { writeIp: { limit: LIMIT, window: "10m" }, writeUser: { limit: 100_000, window: "60s" } },
      valkey: { maxMemoryMb: 64 },
      ipv6: true,
      allowDataLoss: true,
      ...this.changes,
      ...more,
    });
  }

  async deploy() {
    await docker("build", "-q", "-t", IMAGE, "--build-arg", `NODE_IMAGE=${IMAGES.node}`, `${REPO}/example`);
    await this.project.synth();
    await this.project.terraform(this.id, "init");
    await this.project.apply(this.id);
  }

  async remove() {
    await wipe(this.name);
    this.project.remove();
  }

  containers(role) {
    return containers(this.name, role);
  }

  visit(path, options) {
    return send(this.site + path, { to: this.host, from: newClient(), ...options });
  }

  /** `action` is sign-up or sign-in. Returns the headers of the signed-in person. */
  async enter(action, email) {
    const json = { name: "Test", email, password: PASSWORD };
    const response = await this.visit(`/api/auth/${action}/email`, { json });
    expect(response.status, response.text).toBe(200);
    return { cookie: cookiesOf(response), origin: this.site };
  }

  valkey(...args) {
    return docker("exec", `${this.name}-valkey`, ...valkeyCli(...args));
  }

  sql(statement) {
    return docker("exec", `${this.name}-postgres`, "psql", "-At", "app", "-c", statement);
  }
}
