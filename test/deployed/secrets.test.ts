/** Secrets that change under a running site, which keeps backups in a bucket. They come from `secretsCommand`. */
import { afterAll, beforeAll, expect } from "vitest";
import { BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { containers, docker, envOf } from "../support/lab.ts";
import { succeeded } from "../support/project.ts";
import { run } from "../support/run.ts";
import { story } from "../support/story.ts";
import { Team } from "../support/team.ts";
import { buildFixture } from "./fixture/index.ts";

const ID = "rotation";
const bucket = new Bucket(9141);
const team = new Team(ID, 8603, { backups: bucket.settings(), secretsCommand: ["cat", "vault.env"] });
const project = team.checkout();

const long = (text) => `${text}-0123456789abcdef0123456789abcdef`;
const FIRST = {
  ...BUCKET_SECRETS,
  POSTGRES_PASSWORD: long("first postgres"),
  BETTER_AUTH_SECRET: long("first auth"),
};
/** Valkey's goes from a generated one to one that is given. */
const ROTATED = {
  ...FIRST,
  POSTGRES_PASSWORD: long("second p@ss/é$"),
  VALKEY_PASSWORD: long("second valkey"),
};

function useSecrets(secrets) {
  const lines = Object.entries(secrets).map(([name, value]) => `${name}=\`${value}\`\n`);
  project.write("vault.env", lines.join(""));
}

const firsthop = async (command, ...args) => succeeded(await project.firsthop(command, ID, ...args));
const opens = async (RESTIC_PASSWORD) =>
  (
    await run("restic", ["--repo", bucket.repository, "--no-cache", "snapshots"], {
      env: { ...BUCKET_SECRETS, RESTIC_PASSWORD },
    })
  ).code === 0;

beforeAll(() => Promise.all([bucket.start(), buildFixture()]));
afterAll(() => Promise.all([team.remove(), bucket.remove()]));

const step = story();
let firstReplica;

step("a deploy with backups masks the secrets and nothing else", async () => {
  useSecrets(FIRST);
  await team.ship(project, "r1");
  [firstReplica] = await containers(team.name, "app");
  await firsthop("backup", "--to-repository");

  const { output } = await team.tryShip(project, "r2", { BEHAVIOUR: "crash" });
  expect(output).toMatch(
    /Plan for rotation\..*firsthop-rotation-app-.*Cannot start with redis:\/\/app:\*\*\*@valkey/s,
  );
  expect(await team.ship(project, "r1")).toContain("http://app.test:8603");
});

step("new passwords for both stores fail no request, even when the release then fails", async () => {
  const servers = await team.starts(/-(valkey|postgres)$/);
  useSecrets(ROTATED);
  await team.withoutFailedLogins(async () => {
    const failed = await team.tryShip(project, "r2", { BEHAVIOUR: "crash" });
    expect(failed.output).toMatch(
      /Requests at risk: no.*`VALKEY_PASSWORD` changes.*`POSTGRES_PASSWORD` changes.*Still serving/s,
    );
    expect(await docker("exec", `${team.name}-postgres`, "cat", "/tmp/pg_hba.conf")).not.toContain(
      "/32 trust",
    );
    await team.describe(project, "r2").apply(ID);
  });
  await team.expectToServe("r2");
  expect(await team.starts(/-(valkey|postgres)$/)).toEqual(servers);
  await firsthop("drift");
});

step("the old passwords are gone, and the new ones outlast a restart and serve a drill", async () => {
  await docker("restart", `${team.name}-postgres`, `${team.name}-valkey`);
  await team.expectToServe("r2");
  const { DATABASE_URL, VALKEY_URL } = envOf(firstReplica);
  const inside = async (role, ...command) =>
    (await run("docker", ["exec", `${team.name}-${role}`, ...command])).output;
  expect(await inside("valkey", "valkey-cli", "-u", VALKEY_URL, "ping")).toContain("WRONGPASS");
  expect(await inside("postgres", "psql", DATABASE_URL)).toContain("password authentication failed");
  await firsthop("drill");
});

step("a file that would undo a rotation, or that lacks a secret, is refused", async () => {
  useSecrets(FIRST);
  const words =
    /VALKEY_PASSWORD was given.*POSTGRES_PASSWORD has a value here that rotation has since replaced/;
  await team.expectRefusal(() => team.tryShip(project, "r3"), words);
  await team.expectRefusal(() => project.tryApply(ID), words);
});

step(
  "a new BETTER_AUTH_SECRET, a smaller keep and no backups each stop --yes until they are named",
  async () => {
    const keep = { backups: bucket.settings({ keep: { daily: 1 } }) };
    useSecrets({ ...ROTATED, BETTER_AUTH_SECRET: long("second auth") });
    const both = /allowDataLoss: \["backups.keep", "secrets.BETTER_AUTH_SECRET"\]/;
    await team.expectRefusal(() => team.tryShip(project, "r2", keep), both);
    await team.expectRefusal(() => project.tryApply(ID), both);
    const named = { ...keep, allowDataLoss: ["backups.keep"] };
    await team.expectRefusal(
      () => team.tryShip(project, "r2", named),
      /allowDataLoss: \["secrets.BETTER_AUTH_SECRET"\]/,
    );

    useSecrets(ROTATED);
    await team.expectRefusal(
      () => team.tryShip(project, "r2", { backups: false }),
      /The volume backups holds data/,
    );
  },
);

step("a new BACKUP_PASSWORD re-keys the repository", async () => {
  const BACKUP_PASSWORD = long(" the second backup password");
  useSecrets({ ...ROTATED, BACKUP_PASSWORD });
  const printed = await team.ship(project, "r2", {
    backups: bucket.settings({ keep: { daily: 1 } }),
    allowDataLoss: ["backups"],
  });
  expect(printed).toMatch(/`BACKUP_PASSWORD` changes.*no longer opens the repository/s);
  await firsthop("backup", "--to-repository");
  expect([await opens(BACKUP_PASSWORD), await opens(FIRST.BACKUP_PASSWORD)]).toEqual([true, false]);
  expect(JSON.parse(await firsthop("backups", "--json")).backups).toHaveLength(2);
});
