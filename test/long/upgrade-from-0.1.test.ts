import { afterAll, beforeAll, expect } from "vitest";
import { ExampleStack, eventually, PASSWORD } from "../faults/stack.ts";
import { startPebble } from "../support/certificates.ts";
import { cookiesOf } from "../support/http.ts";
import { docker, IMAGES } from "../support/lab.ts";
import { succeeded } from "../support/project.ts";
import { released, releasedExample } from "../support/released.ts";
import { REPO } from "../support/run.ts";
import { story } from "../support/story.ts";

const LIMIT = 6;
const EMAIL = "kept@example.com";
const QUEUED = "A queued job";
const QUEUE = "bull:word-counts";
const [SPENT, PART_SPENT] = ["203.0.113.251", "203.0.113.252"];

const stack = new ExampleStack("upgrade", 80, {
  ipv6: false,
  // The defaults of 0.1.0. A plan would list any other value as a change.
  postgres: { memoryMb: 512 },
  agent: undefined,
  limits: {
    writeIp: { limit: LIMIT, window: "1h" },
    writeUser: { limit: 100_000, window: "60s" },
    lockout: { after: 3, first: "1h" },
  },
});
stack.site = "https://app.test";
const { project, id } = stack;
let pebble, person, device, serialNumber;

const imageOf = (release) => `firsthop-lab/example-${release}:1.0.0`;
const visit = (path, options) => stack.visit(path, { ca: pebble.root, ...options });
const anonymous = async (from) => (await visit("/api/whoami", { from })).status;
const signIn = (password, cookie = "") =>
  visit("/api/auth/sign-in/email", {
    json: { email: EMAIL, password },
    headers: { cookie, origin: stack.site },
  });
const wordsOf = (text) => stack.sql(`select words from note where text = '${text}'`);

function describe(source, release) {
  // A stream that is open holds the old release for as long as a test needs it.
  const app = { image: imageOf(release), replicas: 1, env: { RELEASE: release }, drainTimeout: "4m" };
  return project.use(source).describe({ [id]: stack.description({ app, tls: pebble.tls }) });
}

async function plan() {
  const { code, stdout, output } = await project.firsthop("plan", id, "--json");
  expect([0, 2], output).toContain(code);
  return JSON.parse(stdout);
}

async function expectAllKept() {
  const notes = await visit("/api/notes", { headers: person });
  expect(notes.json()).toEqual({ notes: [expect.objectContaining({ text: QUEUED, words: -1 })] });
  expect(notes.certificate.serialNumber).toBe(serialNumber);
  expect(await anonymous(SPENT)).toBe(429);
  expect((await signIn(PASSWORD)).status).toBe(429);
  expect((await signIn(PASSWORD, device)).status).toBe(200);
}

async function expectQueuedJobToRun() {
  expect(await wordsOf(QUEUED)).toBe("-1");
  await stack.valkey("HDEL", `${QUEUE}:meta`, "paused");
  await eventually(async () => expect(await wordsOf(QUEUED)).toBe("3"));
}

async function expectNoDrift() {
  const { drift, undeployed } = JSON.parse(succeeded(await project.firsthop("drift", id, "--json")));
  expect({ drift, undeployed }).toEqual({ drift: [], undeployed: { changes: [], addresses: [] } });
}

const step = story();

beforeAll(async () => {
  const build = (release, context) =>
    docker("build", "-q", "-t", imageOf(release), "--build-arg", `NODE_IMAGE=${IMAGES.node}`, context);
  pebble = await startPebble();
  await Promise.all([build("old", await releasedExample()), build("new", `${REPO}/example`)]);
  await describe(released(), "old").init(id);
  await project.apply(id);
  ({ serialNumber } = (await eventually(() => visit("/healthz"))).certificate);
  // A certificate that is lost cannot be issued again.
  await pebble.stop();

  const json = { name: "Test", email: EMAIL, password: PASSWORD };
  person = { cookie: cookiesOf(await visit("/api/auth/sign-up/email", { json })), origin: stack.site };
  [device] = cookiesOf(await signIn(PASSWORD)).match(/__Host-firsthop_device=[^;]+/);
  for (let count = 0; count < 3; count++) expect((await signIn("a wrong password")).status).toBe(401);
  for (let count = 0; count < LIMIT; count++) expect(await anonymous(SPENT)).toBe(200);
  for (let count = 0; count < LIMIT - 1; count++) expect(await anonymous(PART_SPENT)).toBe(200);

  await stack.valkey("HSET", `${QUEUE}:meta`, "paused", "1");
  await visit("/api/notes", { headers: person, json: { text: QUEUED } });
  await eventually(async () => expect(await stack.valkey("LLEN", `${QUEUE}:wait`)).toBe("1"));
  // The worker sweeps up notes with no count, which would hide a lost job.
  await stack.sql("update note set words = -1");
  await expectAllKept();
  succeeded(await project.firsthop("backup", id, "backup"));
}, 900_000);

afterAll(() => Promise.all([pebble?.stop(), stack.remove()]));

step("a serving site is refused, and one that was taken down is deployed", async () => {
  describe(REPO, "new");
  const before = await stack.containers();
  for (const refused of [await project.startShipping("deploy", id).done, await project.tryApply(id)])
    expect([refused.code, refused.output]).toEqual([
      1,
      expect.stringMatching(/by firsthop 0\.1\.0.*docker stop/s),
    ]);
  expect((await stack.containers()).map(({ Id }) => Id)).toEqual(before.map(({ Id }) => Id));

  await docker("stop", `${stack.name}-edge`);
  expect(await plan()).toMatchObject({ isNew: false, dataAtRisk: [], findings: [] });
  await project.deploy(id);
});

step("the user, session, counters, lockout, device cookie, certificate and job are all kept", async () => {
  expect((await visit("/healthz")).json().release).toBe("new");
  await expectAllKept();
  expect([await anonymous(PART_SPENT), await anonymous(PART_SPENT)]).toEqual([200, 429]);
  await expectQueuedJobToRun();
  await expectNoDrift();
});

step("the old release's backup restores", async () => {
  expect((await visit("/api/notes", { headers: person, json: { text: "Newer" } })).status).toBe(201);
  const { restored } = JSON.parse(
    (await project.firsthop("restore", id, "backup", "--yes", "--json")).stdout,
  );
  expect(restored.sort()).toEqual(["certificates", "postgres", "valkey"]);

  const signedIn = await eventually(async () => {
    const answer = await signIn(PASSWORD, device);
    expect(answer.status).toBe(200);
    return answer;
  });
  expect(signedIn.certificate.serialNumber).toBe(serialNumber);
  expect(await stack.sql("select text from note")).toBe(QUEUED);
  await expectQueuedJobToRun();
});
