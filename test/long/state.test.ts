/** The state in real backends, encrypted, and under two deploys at once. */
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { buildFixture } from "../deployed/fixture/index.ts";
import { containers, everything, hostRecord } from "../support/lab.ts";
import { startPostgres } from "../support/postgres.ts";
import { succeeded } from "../support/project.ts";
import { Team } from "../support/team.ts";

const ENCRYPTED = {
  TERRAFORM_BINARY_NAME: "tofu",
  TF_ENCRYPTION: `key_provider "pbkdf2" "key" { passphrase = "a passphrase of the team's" }
method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
state { method = method.aes_gcm.method }`,
};
let postgres, team;

beforeAll(async () => {
  [postgres] = await Promise.all([startPostgres(), buildFixture()]);
});
afterEach(() => team.remove());
afterAll(() => postgres.close());

test.for([
  ["plain", {}],
  ["encrypted by OpenTofu", ENCRYPTED],
])(
  "a state that is %s moves from the host to Postgres, to a file and back, and is read in each",
  async ([, env]) => {
    team = new Team("moving", 8605, {}, { ...env, PG_CONN_STR: `${postgres.url}?sslmode=disable` });
    const project = team.checkout();
    await team.ship(project, "r1");
    const starts = await team.starts();
    const schema_name = env === ENCRYPTED ? "encrypted" : "plain";
    for (const backend of [{ pg: { schema_name } }, { local: {} }, undefined]) {
      expect(await team.ship(project, "r1", { backend })).toMatch(/The state of moving was .*, and is now /);
      expect(JSON.parse(succeeded(await project.firsthop("drift", "moving", "--json"))).drift).toEqual([]);
      expect((await project.firsthop("plan", "moving")).output).toContain("No changes.");
    }
    expect(await team.starts()).toEqual(starts);
    expect("encrypted_data" in JSON.parse((await hostRecord(team.name)).state)).toBe(env === ENCRYPTED);

    await team.describe(project, "r2").deploy("moving");
    await team.expectToServe("r2");
    if (env !== ENCRYPTED) return;
    await team.expectRefusal(
      () => team.tryShip(team.checkout({ TF_ENCRYPTION: "" }), "r3"),
      /encrypted by OpenTofu.*TF_ENCRYPTION/,
    );
  },
);

test("a question that cdktf leaves open holds up no teammate, and its late answer is refused", async () => {
  team = new Team("asking", 8606);
  const [ann, ben] = [team.checkout(), team.checkout()];
  await team.ship(ann, "r1");
  await team.describe(ann, "late").init("asking");
  const asking = ann.start("terraform", ["-chdir=cdktf.out/stacks/asking", "apply", "-no-color"], {
    keepsInputOpen: true,
  });
  await vi.waitFor(() => expect(asking.output()).toContain("Enter a value"), 60_000);

  await team.ship(ben, "r2");
  const starts = await team.starts();
  asking.child.stdin.end("yes\n");
  expect(await asking.done).toMatchObject({
    code: 1,
    output: expect.stringContaining("Another deploy has changed asking"),
  });
  expect(await team.starts()).toEqual(starts);
  expect(await team.ship(ben, "r2")).toContain("is up to date");
});

test("a site with no limiter runs with no Valkey, and a new name takes its state along", async () => {
  const app = {
    limiter: false,
    migrate: undefined,
    healthPath: "/etc/passwd",
    command: ["/.firsthop/busybox", "httpd", "-f", "-p", "3000", "-h", "/"],
  };
  const workers = { idle: { command: ["sleep", "9999"] } };
  team = new Team("bare", 8607, { app, workers, valkey: false, postgres: false });
  const project = team.checkout();
  await team.ship(project, "r1");
  expect((await containers(team.name)).map(({ Config }) => Config.Labels["firsthop.role"]).sort()).toEqual([
    "app",
    "edge",
    "worker",
  ]);
  for (const command of ["status", "drift"]) succeeded(await project.firsthop(command, "bare"));

  await team.ship(project, "r1", { name: "renamed" });
  expect((await team.visit("/etc/passwd")).status).toBe(200);
  const left = await containers(team.name);
  team.name = "renamed";
  expect(left).toEqual([]);
  succeeded(await project.startShipping("destroy", "bare").done);
  expect(await everything("renamed")).toEqual([]);
});
