/** Postgres's images and extensions, on real pgvector and a real Postgres 17. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, HOST, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { REGISTRY_LOGIN, startRegistry } from "../support/registry.ts";
import { must, REPO } from "../support/run.ts";
import { story } from "../support/story.ts";

let pgvector;
let seventeen;

beforeAll(async () => {
  const loaded = await must("nsenter", [
    `--net=${process.env.FIRSTHOP_HOME_NETWORK}`,
    `${REPO}/lab/postgres-images`,
  ]);
  [pgvector, seventeen] = loaded.split("\n");
});

/** An app in Postgres's own image, whose migration is a statement. */
function siteOf(id, port) {
  const name = `firsthop-${id}`;
  const project = new Project({ ...SECRETS, TF_VAR_REGISTRY_TOKEN: REGISTRY_LOGIN.password });
  const psql = ["sh", "-c", 'psql -XAt -v ON_ERROR_STOP=1 "$DATABASE_URL" -c "$0"'];
  const app = { image: IMAGES.postgres, healthPath: "/passwd", writable: ["/var/lib/postgresql"] };
  const command = ["httpd", "-f", "-p", "3000", "-h", "/etc"];
  afterAll(async () => {
    await wipe(name);
    project.remove();
  });
  const site = {
    project,
    describe(postgres, { migration, ...changes } = {}) {
      const own = { ...app, command, migrate: migration && [...psql, migration] };
      return project.describe({ [id]: fixtureEnvironment(port, { app: own, postgres, ...changes }) });
    },
    apply: (...settings) => site.describe(...settings).apply(id),
    firsthop: (command, ...args) => project.firsthop(command, id, ...args),
    server: async () => (await containers(name, "postgres"))[0],
    asApp: async (sql) => docker("exec", (await containers(name, "app"))[0].Id, ...psql, sql),
    asSuperuser: (sql) => docker("exec", `${name}-postgres`, "psql", "-XAt", "app", "-c", sql),
    async running() {
      const all = await containers(name);
      const kept = all.filter(({ Config }) => Config.Labels["firsthop.role"] !== "task");
      return kept.map(({ Id, State }) => `${Id} ${State.Status} ${State.StartedAt}`).sort();
    },
    /** The deploy fails in these words, and every container runs on. */
    async refuses(words, ...settings) {
      const before = await site.running();
      const { code, output } = await site.describe(...settings).tryApply(id);
      expect([code, output]).toEqual([1, expect.stringMatching(words)]);
      expect(await site.running()).toEqual(before);
    },
  };
  return site;
}

describe("a database on the default image", () => {
  const site = siteOf("vectors", 8181);
  const { project, asApp, asSuperuser, firsthop } = site;
  const step = story();
  const NEAREST = "select name from items order by place <-> '[3,3]' limit 1";
  const withVector = (...more) => ({ image: pgvector, extensions: ["vector", ...more] });
  const owner = () => docker("exec", "firsthop-vectors-postgres", "sh", "-c", 'stat -c %u "$PGDATA/base"');

  step("is deployed and backed up", async () => {
    await site.describe({}).init("vectors");
    await project.apply("vectors");
    await asApp("create table notes as select 'kept' as text");
    succeeded(await firsthop("backup", "before"));
  });

  step("keeps serving when its image lacks an extension, or is of another major", async () => {
    await site.refuses(/has no extension "vector"/, { extensions: ["vector"] });
    // The edge is to be replaced too, and would not come back after a later refusal.
    await site.refuses(
      /no extension "timescaledb"/,
      { extensions: ["timescaledb"] },
      { edge: { memoryMb: 300 } },
    );
    await docker("tag", seventeen, "team/database:1.4.2");
    await site.refuses(/holds the data of Postgres 18.*\(Postgres 17\)/, { image: "team/database:1.4.2" });
    await site.refuses(/cannot run as Postgres/, { image: IMAGES.busybox });
    // This stand-in has the extension's scripts, and not its library.
    await site.refuses(/does not start with pg_stat_statements/, { extensions: ["pg_stat_statements"] });
  });

  step("asks an image in a private registry before it stops", async () => {
    const address = "127.0.0.1:5181";
    const launcher = [`${REPO}/lab/host`, "inside", "1"];
    const registry = await startRegistry(project, address, { isPrivate: true, launcher });
    try {
      await registry.push(seventeen, `${address}/database:1.4.2`);
      const registries = [{ address, username: REGISTRY_LOGIN.username, passwordSecret: "REGISTRY_TOKEN" }];
      await site.refuses(
        /holds the data of Postgres 18/,
        { image: `${address}/database:1.4.2` },
        { registries },
      );
    } finally {
      registry.stop();
    }
  });

  step("moves to an image with another user, and has the extension before the migration", async () => {
    const before = await site.running();
    await site.apply({});
    expect([await owner(), await site.running()]).toEqual(["70", before]);
    const migration = `create extension if not exists vector;
      create table if not exists items as select * from (values ('near', '[3,4]'::vector), ('far', '[9,9]')) rows (name, place)`;
    await site.apply(withVector(), { migration });
    expect(await owner()).toBe("999");
    expect([await asApp("table notes"), await asApp(NEAREST)]).toEqual(["kept", "near"]);
    expect(await project.pendingChanges("vectors")).toBe("");
    succeeded(await firsthop("backup", "after"));
  });

  step("gains extensions with no restart, and drift puts back one that was dropped", async () => {
    const { State } = await site.server();
    await site.apply(withVector("uuid-ossp", "postgres_fdw"));
    expect((await site.server()).State.StartedAt).toBe(State.StartedAt);
    await asApp("create server other foreign data wrapper postgres_fdw; drop server other");
    await asSuperuser('drop extension "uuid-ossp"');
    expect(await firsthop("drift")).toMatchObject({
      code: 2,
      stdout: expect.stringMatching(/postgres-extension.*uuid-ossp/),
    });
    succeeded(await firsthop("drift", "--repair", "--yes"));
    expect(await asApp("select uuid_generate_v4()")).toHaveLength(36);
    expect((await site.server()).State.StartedAt).toBe(State.StartedAt);
  });

  step("pgvector answers after a restore, also of a backup from before it", async () => {
    succeeded(await firsthop("restore", "before", "--yes"));
    expect(await asApp("select '[0,0]'::vector <-> '[3,4]', to_regclass('items')")).toBe("5|");
    succeeded(await firsthop("restore", "after", "--yes"));
    expect(await asApp(NEAREST)).toBe("near");
  });

  step("loads a library that an extension needs, and drops nothing that leaves the list", async () => {
    await site.apply({ image: pgvector, extensions: ["pg_stat_statements"] });
    expect(await asApp(NEAREST)).toBe("near");
    expect(await asApp("select count(*) from pg_stat_statements where query like '%from items%'")).toBe("1");
    await asApp("create view slow as select query from pg_stat_statements");
    await site.refuses(/need the extension "pg_stat_statements", which works only while/, {
      image: pgvector,
    });
    await asApp("drop view slow");
  });

  step("goes back to the first image, once no table needs the other", async () => {
    await site.refuses(/need the extension "vector", and \S+ lacks it/, {});
    await asApp("drop table items");
    expect(await site.apply({})).toMatch(/Warning: the database has the extension "vector"/);
    expect([await owner(), await asApp("table notes")]).toEqual(["70", "kept"]);
    const { code, output } = await firsthop("restore", "after", "--yes");
    expect([code, output]).toEqual([
      1,
      expect.stringMatching(/backup has the extension "vector".*untouched/s),
    ]);
  });
});

describe("Postgres 17", () => {
  const site = siteOf("seventeen", 8182);
  const { project, asApp, firsthop } = site;
  const step = story();
  const anonymous = async () =>
    (await site.server()).Mounts.filter(({ Name }) => /^\w{64}$/.test(Name ?? ""));

  step("deploys, with no anonymous volume, warning or drift", async () => {
    await site.describe({ image: seventeen, extensions: ["uuid-ossp"] }).init("seventeen");
    expect(await project.apply("seventeen")).not.toMatch(/Warning: .*(VOLUME|wrote)/);
    await asApp("create table notes as select uuid_generate_v4() as id, 'kept' as text");
    expect(await asApp("show server_version")).toMatch(/^17\./);
    expect(await anonymous()).toEqual([]);
    succeeded(await firsthop("drift"));
    expect(await project.pendingChanges("seventeen")).toBe("");
  });

  step("keeps its data under tags that do not say 17", async () => {
    for (const image of ["team/database:2025.12.1", "team/database:5f3a9c1"]) {
      await docker("tag", seventeen, image);
      expect(await site.apply({ image })).not.toMatch(/Warning: .*(VOLUME|wrote)/);
      expect(await asApp("select text from notes")).toBe("kept");
    }
    expect(await docker("exec", (await site.server()).Id, "ls", "-A", "/var/lib/postgresql/data")).toBe("");
    succeeded(await firsthop("drift"));
  });

  step("is upgraded by db upgrade, and by no deploy", async () => {
    // Not even data that is marked as retired lets a deploy start an empty database beside it.
    succeeded(await firsthop("exec", "postgres", "--", "sh", "-c", 'touch "$PGDATA/retired"'));
    await site.refuses(/holds the data of Postgres 17/, { image: pgvector });
    succeeded(await project.firsthop("db", "upgrade", "seventeen", "--yes"));
    expect(await asApp("select text, current_setting('server_version') from notes")).toMatch(/^kept\|18\./);
  });
});

describe("a swarm, which updates the server in place", () => {
  const site = siteOf("swarmed", 8186);
  const swarm = { encrypted: false };
  const sql = async (statement) => {
    const server = await docker("ps", "-q", "--filter", "name=firsthop-swarmed-postgres");
    return docker("exec", server, "psql", "-XAt", "app", "-c", statement);
  };
  beforeAll(() => docker("swarm", "init", "--advertise-addr", HOST));
  afterAll(() => docker("swarm", "leave", "--force"));

  test("refuses another major, and moves to an image with another user", async () => {
    await site.describe({}, { swarm }).init("swarmed");
    await site.project.apply("swarmed");
    await sql("create table notes as select 'kept' as text");
    await site.refuses(/holds the data of Postgres 18/, { image: seventeen }, { swarm });
    await site.apply({ image: pgvector, extensions: ["vector"] }, { swarm });
    expect(await sql("select text, '[0,0]'::vector <-> '[3,4]' from notes")).toBe("kept|5");
    expect(await site.project.pendingChanges("swarmed")).toBe("");
  });
});
