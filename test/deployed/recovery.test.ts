/** Faults, backups and restores, on one deployment of the example. */
import { createHash } from "node:crypto";
import { cpSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Operator } from "../faults/operator.ts";
import { ExampleStack, eventually } from "../faults/stack.ts";
import { survive } from "../faults/trial.ts";
import { docker, everything } from "../support/lab.ts";
import { steadyLoad } from "../support/load.ts";
import { heldBy, kill, lockTable, prints, running, sessions } from "../support/lock.ts";
import { succeeded } from "../support/project.ts";
import { REPO, run } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";
import { story } from "../support/story.ts";
import { SECRETS } from "./fixture/index.ts";

const stack = new ExampleStack("recovery", 8700, { edge: { readTimeout: "8s" } });
let sshd, local, remote, person;

beforeAll(async () => {
  sshd = await startSshd(2270);
  [local, remote] = [new Operator(stack), new Operator(stack, sshd.settings)];
  await stack.deploy();
  person = await stack.enter("sign-up", "kept@example.com");
});

afterAll(async () => {
  await Promise.all([sshd.stop(), stack.remove()]);
  for (const operator of [local, remote]) operator.remove();
});

const whoami = (headers) =>
  eventually(async () => (await stack.visit("/api/whoami", { headers })).json().user?.email);

/** A restore ends every session. */
async function staySignedIn() {
  if (!(await whoami(person))) person = await stack.enter("sign-in", "kept@example.com");
}

describe("limits hold, no write is lost and the stack recovers", () => {
  beforeAll(staySignedIn);

  // test/long/faults.test.ts runs them all.
  test.for([
    "kill -9 of a replica",
    "kill -9 of Valkey",
    "kill -9 of Postgres",
    "Valkey frozen",
    "Valkey full",
  ])("%s", (name) => survive(stack, person, name));
});

describe("backup and restore", () => {
  const write = (text, headers = person) => stack.visit("/api/notes", { headers, json: { text } });
  const wordsOf = (text) => stack.sql(`select words from note where text = '${text}'`);
  const starts = async () => (await stack.containers()).map(({ State }) => State.StartedAt);
  const QUEUED = "A queued job";
  const step = story();
  let backup;

  beforeAll(staySignedIn);

  async function expectLiveData() {
    expect(await stack.sql("select count(*) from note where text = 'Newer'")).toBe("1");
    expect(await eventually(() => stack.valkey("GET", "newer"))).toBe("yes");
    expect(await whoami(person)).toBe("kept@example.com");
    await expectNoLeftovers();
  }

  async function expectNoLeftovers() {
    expect(await docker("exec", `${stack.name}-postgres`, "ls", "-A", "/var/lib/postgresql")).not.toContain(
      "restoring",
    );
    expect(await docker("exec", `${stack.name}-valkey`, "ls", "-A", "/data")).not.toContain("restoring");
    expect(await running(stack, "task-.*")).toBe("");
  }

  function damagedCopy(name, damage) {
    const folder = local.path(name);
    cpSync(backup, folder, { recursive: true });
    damage((file) => `${folder}/${file}`);
    return folder;
  }

  step("a backup is taken over SSH while the app serves, for its owner's eyes only", async () => {
    const [worker] = await stack.containers("worker");
    await docker("stop", worker.Id);
    await write(QUEUED);
    // The worker sweeps up notes with no count, which would hide a lost job.
    await stack.sql(`update note set words = -1 where text = '${QUEUED}'`);
    await stack.sql("create role reports; grant select on note to reports");
    await stack.sql(
      "create table audit_log (id text references session on delete cascade); insert into audit_log select id from session",
    );

    backup = remote.path("backups/the first");
    const load = steadyLoad({ write: { everyMs: 50, send: () => write("During the backup") } });
    const { code, stdout, stderr } = await remote.firsthop("backup", backup, "--json");
    expect(new Set((await load.stop()).map(({ status }) => status))).toEqual(new Set([201]));
    expect(code, stderr).toBe(0);
    expect(stderr).toMatch(/Saving postgres.dump: [\d.]+ kB/);
    expect(JSON.parse(stdout)).toMatchObject({ version: 3, environment: "recovery" });
    const mode = (file) => (statSync(`${backup}/${file}`).mode & 0o777).toString(8);
    expect([".", ...readdirSync(backup)].map((file) => `${file} ${mode(file)}`)).toEqual([
      ". 700",
      "manifest.json 600",
      "postgres.dump 600",
      "valkey.rdb 600",
    ]);

    await docker("start", worker.Id);
    await write("Newer");
    await stack.valkey("SET", "newer", "yes");
  });

  step("a damaged backup is refused, as is a restore that nobody agreed to", async () => {
    const before = await starts();
    const cut = damagedCopy("cut", (path) => truncateSync(path("postgres.dump"), 2000));
    const refused = await local.firsthop("restore", cut, "--yes");
    expect(refused).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("postgres.dump has 2000 bytes"),
    });
    const unasked = await local.firsthop("restore", backup);
    expect(unasked).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing was changed") });
    expect(await starts()).toEqual(before);
    await expectLiveData();
  });

  for (const [part, file, complaint] of [
    ["postgres", "postgres.dump", "pg_restore: error"],
    ["valkey", "valkey.rdb", "The snapshot is unreadable"],
  ]) {
    step(`${part} data that matches its checksum and does not load is refused`, async () => {
      const before = await starts();
      const folder = damagedCopy(part, (path) => {
        const whole = readFileSync(path(file));
        const half = whole.subarray(0, whole.length / 2);
        const manifest = JSON.parse(readFileSync(path("manifest.json"), "utf8"));
        Object.assign(manifest.parts[part], {
          bytes: half.length,
          sha256: createHash("sha256").update(half).digest("hex"),
        });
        writeFileSync(path(file), half);
        writeFileSync(path("manifest.json"), JSON.stringify(manifest));
      });
      const { code, stderr } = await local.firsthop("restore", folder, "--yes");
      expect(stderr).toContain(complaint);
      expect(stderr).toContain("The live data is untouched");
      expect(code).toBe(1);
      expect(await starts()).toEqual(before);
      await expectLiveData();
    });
  }

  step("a restore whose migration fails puts the earlier data back, and shows no secret", async () => {
    const operator = new Operator(stack, {
      app: { migrate: ["sh", "-c", 'echo "key $BETTER_AUTH_SECRET"; exit 3'] },
    });
    const { code, stderr } = await operator
      .firsthop("restore", backup, "--yes")
      .finally(() => operator.remove());
    expect(stderr).toMatch(/exited with 3.*key \*\*\*.*back as it was/s);
    expect(code).toBe(1);
    await expectLiveData();
  });

  step("a killed restore can be run again, and revives no signed-out session", async () => {
    expect((await stack.visit("/api/auth/sign-out", { headers: person, json: {} })).status).toBe(200);
    const killed = local.start("restore", backup, "--yes");
    await eventually(() => expect(killed.output()).toContain("Migrating"));
    killed.child.kill("SIGKILL");
    await killed.done;

    expect(succeeded(await local.firsthop("restore", backup, "--yes"))).toContain(
      "Ended the sessions in session, verification",
    );
    expect(await whoami(person)).toBeUndefined();
    // Better Auth deletes a session that it finds expired, and so would lose these rows.
    expect((await stack.visit("/api/auth/get-session", { headers: person })).json()).toBeNull();
    expect(
      await stack.sql("select count(*) > 0 and count(*) = (select count(*) from session) from audit_log"),
    ).toBe("t");
    expect(await stack.valkey("KEYS", "better-auth:*")).toBe("");
    expect(await wordsOf("Newer")).toBe("");
    expect(await stack.valkey("EXISTS", "newer")).toBe("0");
    await expectNoLeftovers();
    expect(await stack.project.pendingChanges(stack.id)).toBe("");
  });

  step("backup, destroy, deploy with other passwords, restore: users and queued jobs are back", async () => {
    succeeded(await stack.project.terraform(stack.id, "destroy", "-auto-approve"));
    expect(await everything(stack.name)).toEqual([]);
    for (const name of ["TF_VAR_VALKEY_PASSWORD", "TF_VAR_POSTGRES_PASSWORD"])
      stack.project.env[name] = `new-${SECRETS[name]}`;
    await stack.project.apply(stack.id);
    expect(await stack.sql('select count(*) from "user"')).toBe("0");

    succeeded(await remote.firsthop("restore", backup, "--yes"));
    expect(await whoami(person)).toBeUndefined();
    const again = await stack.enter("sign-in", "kept@example.com");
    expect((await write("After the restore", again)).status).toBe(201);
    await eventually(async () => expect(await wordsOf(QUEUED)).toBe("3"));
    expect(await stack.sql("select has_table_privilege('reports', 'note', 'select')")).toBe("t");
  });
});

describe("one at a time", () => {
  const step = story();
  const DUMPING = "application_name = 'pg_dump'";
  const ENDLESS = { app: { migrate: ["sleep", "280"] } };
  const migrating = () => eventually(async () => expect(await running(stack, "migrate")).not.toBe(""));

  async function startDeploy(changes) {
    succeeded(await stack.project.describe({ [stack.id]: stack.description(changes) }).synth());
    return stack.project.start("terraform", [
      `-chdir=cdktf.out/stacks/${stack.id}`,
      "apply",
      "-auto-approve",
    ]);
  }

  // pg_dump locks tables in the order in which they were made.
  beforeAll(() => stack.sql("create table early as select 1 as one; create table late ()"));

  step("a backup gives way to a change that queries queue behind, and then holds that change", async () => {
    const unlock = await lockTable(stack, "late");
    const backup = local.start("backup", "gave-way");
    await sessions(stack, 1, `${DUMPING} and wait_event_type = 'Lock'`);
    const change = stack.sql("alter table early alter one type text using 'changed'");
    await sessions(stack, 1, "query like 'alter table%' and wait_event_type = 'Lock'");
    expect(await stack.sql("set lock_timeout = '60s'; select one from early")).toContain("changed");
    await Promise.all([change, unlock()]);
    expect(succeeded(await backup.done)).toContain("Giving way");
    const input = readFileSync(local.path("gave-way/postgres.dump"));
    const read = ["exec", "-i", `${stack.name}-postgres`, "pg_restore", "--table=early", "--file=-"];
    expect(succeeded(await run("docker", read, { input }))).toContain("changed");
  });

  step("a backup keeps a restore and a repair out, and its pg_dump ends when it is killed", async () => {
    const unlock = await lockTable(stack, "late");
    const backup = remote.start("backup", "killed");
    await sessions(stack, 1, `${DUMPING} and wait_event_type = 'Lock'`);
    const refusals = await Promise.all([
      local.firsthop("restore", "gave-way", "--yes"),
      stack.project.run("node", [`${REPO}/dist/cli/main.js`, "drift", stack.id, "--repair", "--yes"]),
    ]);
    for (const refusal of refusals)
      expect(refusal).toMatchObject({ code: 1, stderr: expect.stringContaining(heldBy("backup")) });

    await kill(backup);
    await sessions(stack, 0, DUMPING);
    expect(await docker("top", `${stack.name}-postgres`)).not.toMatch(/pg_dump|psql --no/);
    // Had Postgres taken the kill for a crash, it would have ended every session.
    await sessions(stack, 1, "application_name = 'holder'");
    await unlock();
  });

  step("a backup waits for a deploy, whose migration ends when Terraform is killed", async () => {
    const deploy = await startDeploy(ENDLESS);
    await migrating();
    const backup = local.start("backup", "waited");
    await prints(backup, heldBy("deploy"));
    await kill(deploy);
    succeeded(await backup.done);
    expect(await running(stack, "migrate")).toBe("");
  });

  step(
    "a deploy waits for a restore, and is refused when that is killed, which ends its migration",
    async () => {
      const operator = new Operator(stack, ENDLESS);
      onTestFinished(() => operator.remove());
      const restore = operator.start("restore", local.path("waited"), "--yes", "--only", "postgres");
      await migrating();
      const deploy = await startDeploy({ app: { env: { RELEASE: "next" } } });
      await prints(deploy, heldBy("restore"));
      expect(deploy.output()).not.toContain("Migrating");
      await kill(restore);
      expect(await deploy.done).toMatchObject({ code: 1, output: expect.stringMatching(/cut\s+short/) });
      expect(await running(stack, "migrate")).toBe("");
      succeeded(await local.firsthop("restore", "--undo", "--yes"));
      expect((await stack.visit("/healthz")).status).toBe(200);
      await eventually(async () => expect(await docker("ps", "-aqf", `name=${stack.name}-lock`)).toBe(""));
    },
  );
});
