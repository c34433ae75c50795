/** A small deployment with Better Auth's tables and a volume, for tests of backups and restores. */
import { vi } from "vitest";
import { valkeyCli } from "../../valkey/scripts.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "./http.ts";
import { containers, docker, HOST, IMAGES, wipe } from "./lab.ts";
import { Project, succeeded } from "./project.ts";
import { must } from "./run.ts";
import { FINGERPRINT } from "./schemas.ts";

export const eventually = (check, timeout = 90_000) => vi.waitFor(check, { timeout, interval: 100 });

/** Five users, each signed in and with a reset link. */
export const BETTER_AUTH = `set role app;
create table "user" (id text primary key, email text, "emailVerified" boolean);
create table account (id text primary key, "accountId" text, "providerId" text, "userId" text references "user" on delete cascade);
create table session (id text primary key, "expiresAt" timestamptz not null, token text not null unique, "createdAt" timestamptz,
  "updatedAt" timestamptz, "ipAddress" text, "userAgent" text, "userId" text references "user" on delete cascade);
create table verification (id text primary key, identifier text, value text, "expiresAt" timestamptz, "createdAt" timestamptz);
insert into "user" select 'u' || n, n || '@example.com', true from generate_series(1, 5) n;
insert into session select 's' || n, now() + '7 days', 't' || n, now() - interval '1 hour', now(), '', '', 'u' || n from generate_series(1, 5) n;
insert into verification select 'v' || n, 'reset-' || n, 'u' || n, now() + '1 hour', now() - interval '1 minute' from generate_series(1, 5) n;`;

export class Shop {
  constructor(id, port, { env, ...changes } = {}) {
    Object.assign(this, { id, port, changes, name: `firsthop-${id}` });
    this.project = new Project({ ...SECRETS, ...env });
  }

  describe({ app, ...changes } = {}) {
    const { app: own, ...more } = this.changes;
    const settings = { volumes: { uploads: "/data" }, stopTimeout: "1s", ...own, ...app };
    return this.project.describe({
      [this.id]: fixtureEnvironment(this.port, {
        app: own !== false && settings,
        allowDataLoss: true,
        ...more,
        ...changes,
      }),
    });
  }

  async deploy(changes) {
    await buildFixture();
    return this.describe(changes).ship(this.id);
  }

  async remove() {
    await wipe(this.name);
    this.project.remove();
  }

  start(command, ...args) {
    return this.project.start("node", [`${this.project.source}/dist/cli/main.js`, command, this.id, ...args]);
  }

  firsthop(...args) {
    return this.start(...args).done;
  }

  /** The output of a command that must succeed. */
  async must(...args) {
    return succeeded(await this.firsthop(...args));
  }

  async report(...args) {
    const { stdout, output } = await this.firsthop(...args, "--json");
    return { ...JSON.parse(stdout), output };
  }

  sql(input, database = "app") {
    const psql = ["psql", "-qAt", "--set=ON_ERROR_STOP=1"];
    return must("docker", ["exec", "-i", "-e", `PGDATABASE=${database}`, `${this.name}-postgres`, ...psql], {
      input,
    });
  }

  valkey(...args) {
    return docker("exec", `${this.name}-valkey`, ...valkeyCli(...args));
  }

  /** Runs a script as root in the app's volume, whether the app runs or not. */
  inVolume(script) {
    const mount = `--mount=source=${this.name}-app_uploads,target=/v,volume-nocopy`;
    return docker("run", "--rm", "--network=none", mount, IMAGES.busybox, "sh", "-ec", `cd /v; ${script}`);
  }

  /** Every table's rows, but for the sessions', and the whole schema, roles and rights. */
  async fingerprint(database) {
    const lines = (await this.sql(FINGERPRINT, database)).split("\n");
    return lines.filter((line) => !/^rows public\.(session|verification) /.test(line));
  }

  async isServing() {
    return (await send(`http://app.test:${this.port}/healthz`, { to: HOST })).status === 200;
  }

  containers(role) {
    return containers(this.name, role);
  }
}
