/** The example's whole life in brief. `npm run test:current` runs it on a current engine. */
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { ExampleStack, eventually, unusedClient } from "../faults/stack.ts";
import { docker, everything, newClient } from "../support/lab.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { succeeded } from "../support/project.ts";

const stack = new ExampleStack("lifecycle", 8960);
let person;

const firsthop = (command, ...args) => stack.project.firsthop(command, stack.id, ...args);
const write = (text) => stack.visit("/api/notes", { headers: person, json: { text } });

async function drift() {
  const { code, stdout } = await firsthop("drift", "--json");
  return { code, ...JSON.parse(stdout) };
}

beforeAll(() => stack.deploy());

beforeEach(async () => {
  await stack.project.ensure(stack.id);
  person ??= await stack.enter("sign-up", "lifecycle@example.com");
});

afterAll(() => stack.remove());

test("a deploy leaves an empty plan, and the app sees each client's own address", async () => {
  expect(await stack.project.pendingChanges(stack.id)).toBe("");
  for (const client of [{ from: newClient() }, unusedClient()])
    expect((await stack.visit("/api/whoami", client)).json().ip).toBe(client.from);
});

test("a release under load fails no request, and stores each write once", async () => {
  const next = stack.description({ app: { env: { RELEASE: "second" } } });
  const load = steadyLoad({
    read: { everyMs: 50, send: () => stack.visit("/healthz") },
    write: { everyMs: 100, send: () => write("During the release") },
  });
  await stack.project
    .describe({ [stack.id]: next })
    .apply(stack.id)
    .finally(() => load.stop());

  const writes = load.answers.filter(({ kind }) => kind === "write");
  expect(failures(load.answers.filter(({ kind }) => kind === "read"))).toEqual([]);
  expect(new Set(writes.map(({ status }) => status))).toEqual(new Set([201]));
  expect(await stack.sql("select count(*) from note where text = 'During the release'")).toBe(
    String(writes.length),
  );
  expect((await stack.visit("/healthz")).text).toContain("second");
});

test("drift finds just what was changed by hand, and repairs it", async () => {
  await docker("update", "--restart", "no", `${stack.name}-edge`);
  await stack.valkey("CONFIG", "SET", "maxmemory-policy", "allkeys-lru");
  const found = await drift();
  expect(found.code).toBe(2);
  expect(found.drift.map(({ subject, actual }) => [subject, actual]).sort()).toEqual([
    [`${stack.name}-edge`, "no"],
    [`${stack.name}-valkey`, "allkeys-lru"],
  ]);

  succeeded(await firsthop("drift", "--repair", "--yes"));
  expect(await drift()).toMatchObject({ code: 0, drift: [], undeployed: { changes: [], addresses: [] } });
});

test("a restore brings back both stores as they were at the backup", async () => {
  const backup = stack.project.path("backup");
  await write("Kept");
  await stack.valkey("SET", "note", "kept");
  succeeded(await firsthop("backup", backup));
  await stack.sql("update note set text = 'Spoiled'");
  await stack.valkey("SET", "note", "spoiled");

  succeeded(await firsthop("restore", backup, "--yes"));
  expect(await stack.sql("select text from note where text in ('Kept', 'Spoiled')")).toBe("Kept");
  expect(await stack.valkey("GET", "note")).toBe("kept");
  person = await eventually(() => stack.enter("sign-in", "lifecycle@example.com"));
});

test("a destroy leaves nothing", async () => {
  person = undefined;
  succeeded(await stack.project.terraform(stack.id, "destroy", "-auto-approve"));
  expect(await everything(stack.name)).toEqual([]);
});
