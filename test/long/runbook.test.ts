/** The steps of docs/backups.md and docs/monitoring.md, in their own commands. Run it with `lab/test --project long runbook`. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { SECRETS } from "../deployed/fixture/index.ts";
import { Operator } from "../faults/operator.ts";
import { ExampleStack, eventually } from "../faults/stack.ts";
import { asVariables, BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { startPebble } from "../support/certificates.ts";
import { send } from "../support/http.ts";
import { docker, HOST, IMAGES, labHost, newClient, wipe } from "../support/lab.ts";
import { succeeded } from "../support/project.ts";
import { run } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";

const SECOND_HOST = "198.51.100.12";
const AOF = "/data/appendonlydir";
const bucket = new Bucket(9105);
let pebble, sshd, stack, operator, valkey;

const firsthop = async (...args) => succeeded(await operator.firsthop(...args));
const certificateAt = async (to) =>
  (await send("https://app.test/healthz", { to, from: newClient(), ca: pebble.root })).certificate
    .serialNumber;
const withValkeyData = (...command) =>
  run(
    "docker",
    [
      "run",
      "--rm",
      "-i",
      "--network",
      "none",
      "--user",
      "valkey",
      "--volumes-from",
      valkey,
      IMAGES.valkey,
      ...command,
    ],
    { input: "y\n" },
  );
const expectStatus = (code, text) =>
  eventually(async () =>
    expect(await operator.firsthop("status")).toMatchObject({ code, output: expect.stringMatching(text) }),
  );

function describe(changes) {
  stack.changes = { ...stack.changes, ...changes };
  for (const project of [stack.project, operator]) project.describe({ [stack.id]: stack.description() });
}

function apply(changes) {
  describe(changes);
  return stack.project.tryApply(stack.id);
}

beforeAll(async () => {
  pebble = await startPebble();
  await bucket.start();
  sshd = await startSshd(2271);
  stack = new ExampleStack("runbook", 80, { tls: pebble.tls, backups: bucket.settings(), ...sshd.settings });
  Object.assign(stack.project.env, asVariables(BUCKET_SECRETS));
  operator = new Operator(stack);
  valkey = `${stack.name}-valkey`;
  await stack.deploy();
  await eventually(() => certificateAt(HOST));
  await stack.sql("create table kept as select 'a row' as text; alter table kept owner to app");
  await stack.valkey("SET", "first", "kept");
  await firsthop("backup", "nightly");
  await firsthop("backup", "--to-repository");
});

afterAll(async () => {
  await Promise.all([pebble.stop(), sshd?.stop(), stack.remove(), bucket.remove()]);
  operator.remove();
});

test("a full Valkey shows in status, and is freed or given more room", async () => {
  const fill = () => stack.valkey("SETRANGE", "bull:mail:1", String(64 * 2 ** 20), "x");
  await fill();
  await expectStatus(2, /full/i);
  const cli = (...args) => firsthop("exec", "valkey", "--", "valkey-cli", ...args);
  expect(await cli("--memkeys")).toMatch(/Biggest string found.*bull:mail:1/);
  await cli("UNLINK", "bull:mail:1");
  await expectStatus(0, /valkey/i);

  await fill();
  succeeded(await apply({ valkey: { maxMemoryMb: 128 } }));
  await expectStatus(0, /valkey/i);
  expect(await stack.valkey("UNLINK", "bull:mail:1")).toBe("1");
  await cli("BGREWRITEAOF");
  await eventually(async () =>
    expect(await stack.valkey("INFO", "persistence")).toContain("aof_rewrite_in_progress:0"),
  );
});

test("an AOF that is cut short loads by itself", async () => {
  await stack.valkey("SET", "second", "kept");
  await docker("stop", valkey);
  succeeded(
    await withValkeyData(
      "sh",
      "-c",
      `printf '*3\\r\\n$3\\r\\nSET\\r\\n$4\\r\\nha' >>"$(ls ${AOF}/*.incr.aof)"`,
    ),
  );
  await docker("start", valkey);
  expect(await eventually(() => stack.valkey("MGET", "first", "second"))).toBe("kept\nkept");
  expect(await firsthop("logs", "valkey")).toContain("short read while loading the AOF");
});

test("an AOF that ends in zeros, as after a power cut, is repaired", async () => {
  await docker("stop", valkey);
  succeeded(await withValkeyData("sh", "-c", `head -c 4096 /dev/zero >>"$(ls ${AOF}/*.incr.aof)"`));
  await docker("start", valkey);
  await eventually(async () => expect(await firsthop("logs", "valkey")).toContain("Bad file format"));

  await docker("stop", valkey);
  succeeded(await withValkeyData("cp", "-a", AOF, "/data/before-repair"));
  const repair = `cd ${AOF} && valkey-check-aof --fix "$(ls -t *.incr.aof | head -n 1)"`;
  expect(succeeded(await withValkeyData("sh", "-c", repair))).toContain("diff=4096");
  await docker("start", valkey);
  expect(await eventually(() => stack.valkey("MGET", "first", "second"))).toBe("kept\nkept");
});

test("a Valkey that cannot start is restored alone", async () => {
  await stack.sql("insert into kept values ('a newer row')");
  await docker("stop", valkey);
  succeeded(await withValkeyData("sh", "-c", `truncate -s 20 ${AOF}/*.base.rdb`));
  await docker("start", valkey);
  await eventually(async () => expect((await stack.containers("valkey"))[0].RestartCount).toBeGreaterThan(0));
  await firsthop("restore", "nightly", "--only", "valkey", "--yes");
  expect(await stack.valkey("MGET", "first", "second")).toBe("kept");
  expect(await stack.sql("select count(*) from kept")).toBe("2");
});

test("a lost host is replaced, with its data and its certificate", async () => {
  const certificate = await certificateAt(HOST);
  await Promise.all([wipe(stack.name), sshd.stop()]);
  sshd = undefined;
  await labHost("up", "2", "--experimental", "--ip6tables");
  const first = process.env.DOCKER_HOST;
  process.env.DOCKER_HOST = first.replace("/1/", "/2/");
  try {
    // The old state names a host that is gone. The domain still points there, so no certificate can be issued.
    Object.assign(stack.project.env, { TF_VAR_POSTGRES_PASSWORD: `new-${SECRETS.TF_VAR_POSTGRES_PASSWORD}` });
    describe({ engine: process.env.DOCKER_HOST, ssh: {} });
    await stack.deploy();
    await expect(certificateAt(SECOND_HOST)).rejects.toThrow();

    await firsthop("restore", "--from-repository", "--yes");
    expect(await firsthop("drill")).toMatch(/acme.json .* 1 domain/);
    expect(await eventually(() => certificateAt(SECOND_HOST))).toBe(certificate);
    expect(await stack.sql("select text from kept")).toBe("a row");
    expect(await stack.valkey("GET", "first")).toBe("kept");
  } finally {
    await wipe(stack.name);
    process.env.DOCKER_HOST = first;
    await labHost("stop", "2");
  }
});
