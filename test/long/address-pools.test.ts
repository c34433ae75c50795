/** An engine with Docker's own address pools, which hold about 30 networks of the size that it picks. */
import Docker from "dockerode";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { removeReservation, reserveSubnets } from "../../cli/deploy/reservation.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { docker, everything, HOST, IMAGES, labHost, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const KEYS = ["public", "app", "data", "metrics", "outbound"];
const step = story();
const engine = new Docker();
const [host, guest] = [new Project(SECRETS), new Project(SECRETS)];
const many = Array.from({ length: 20 }, (_, index) => `many${index}`);

async function restartEngine(pools) {
  await labHost("stop", "1");
  vi.stubEnv("FIRSTHOP_LAB_POOLS", pools);
  await labHost("up", "1", "--experimental", "--ip6tables");
}

/** By key. */
async function subnetsOf(name) {
  const networks = await engine.listNetworks({ filters: { label: [`firsthop.name=${name}`] } });
  const ipv4 = ({ IPAM }) => IPAM.Config.find(({ Subnet }) => Subnet.includes(".")).Subnet;
  return Object.fromEntries(networks.map((each) => [each.Name.slice(name.length + 1), ipv4(each)]));
}

/** What a first deploy does about networks, without its containers. */
async function makeNetworks(name) {
  const owner = { id: name, name };
  const subnets = await reserveSubnets(engine, { owner, toolsImage: IMAGES.busybox }, KEYS);
  for (const [key, Subnet] of Object.entries(subnets)) {
    const Labels = { "firsthop.name": name };
    await engine.createNetwork({ Name: `${name}-${key}`, Labels, IPAM: { Config: [{ Subnet }] } });
  }
  await removeReservation(engine, owner);
}

/** As `docker compose` would. Returns how many pools were left. */
async function takeAllPools() {
  const create = (index) => docker("network", "create", "--label", "firsthop.name=filler", `filler${index}`);
  let taken = 0;
  while (taken < 40 && (await create(taken).catch(() => false))) taken++;
  return taken;
}

const describeHost = (changes) =>
  host.describe({
    host: fixtureEnvironment(8570, { postgres: false, allowDataLoss: true, ipv6: true, ...changes }),
  });
const describeGuest = (changes) =>
  guest.describe({
    guest: fixtureEnvironment(8571, {
      postgres: false,
      allowDataLoss: true,
      domain: "guest.test",
      ...changes,
    }),
  });
const statusOf = async (origin) => (await send(`${origin}/healthz`, { to: HOST, from: newClient() })).status;
const SMALL = expect.stringMatching(/^(172\.(1[6-9]|2\d|3[01])|192\.168)\.\d+\.0\/24$/);
const small = (...keys) => Object.fromEntries(keys.map((key) => [key, SMALL]));

beforeAll(async () => {
  await restartEngine("[]");
  await buildFixture();
});

afterAll(async () => {
  for (const name of ["firsthop-guest", "firsthop-host", "filler", ...many]) await wipe(name);
  for (const project of [host, guest]) project.remove();
  await restartEngine("");
});

step("with no pool left, a deploy says what to do", async () => {
  expect(await takeAllPools()).toBeLessThan(32);
  const { code, stderr } = await describeHost().startShipping("deploy", "host").done;
  expect(code).toBe(1);
  expect(stderr).toMatch(/no addresses left.*default-address-pools/);
  await docker("network", "rm", "filler0");
});

step("two deploys at once share the last pool, and their plans are empty on any machine", async () => {
  await Promise.all([host.deploy("host"), describeGuest({ app: { outbound: false } }).ship("guest")]);
  expect(await subnetsOf("firsthop-host")).toEqual(small(...KEYS));
  expect(await subnetsOf("firsthop-guest")).toEqual(small("public", "app", "data", "metrics"));
  expect([await statusOf("http://app.test:8570"), await statusOf("http://guest.test:8571")]).toEqual([
    200, 200,
  ]);

  const routes = JSON.parse(await docker("exec", "firsthop-host-edge", "sh", "-c", "cat /routes/*.yml"));
  const { app, metrics } = await subnetsOf("firsthop-host");
  expect(routes.http.middlewares.scrapers.ipAllowList.sourceRange.toSorted()).toEqual(
    ["127.0.0.1/32", app, metrics].sort(),
  );
  expect((await host.run("ls", ["cdktf.out/stacks/host/.terraform"])).stdout).not.toContain("subnets");
  expect(await host.pendingChanges("host")).toBe("");
});

step("a network that is added or made anew is in the environment's block", async () => {
  const { public: _, ...before } = await subnetsOf("firsthop-guest");
  await describeGuest({ edge: { join: "firsthop-host" }, ports: { http: 8570 } }).ship("guest");
  const outbound = before.app.replace(/(\d+)\.0\/24/, (_, third) => `${Number(third) + 3}.0/24`);
  expect(await subnetsOf("firsthop-guest")).toEqual({ ...before, outbound });

  const [replica] = (await docker("ps", "-q", "--filter", "name=firsthop-guest-app")).split("\n");
  for (const each of [replica, "firsthop-guest-valkey"])
    await docker("network", "disconnect", "firsthop-guest-data", each);
  await docker("network", "rm", "firsthop-guest-data");
  succeeded(await guest.firsthop("drift", "guest", "--repair", "--yes"));
  expect(await subnetsOf("firsthop-guest")).toEqual({ ...before, outbound });
  expect(await statusOf("http://guest.test:8570")).toBe(200);
});

step(
  "twenty more fit in that one pool, ten at once, and keep off a route that the host has since got",
  async () => {
    const pool = (await subnetsOf("firsthop-host")).app.split(".", 2).join(".");
    const route = (verb) =>
      labHost("inside", "1", "ip", "route", verb, `${pool}.32.0/20`, "via", "198.51.100.1");
    await route("add");
    try {
      for (const half of [many.slice(0, 10), many.slice(10)]) await Promise.all(half.map(makeNetworks));
    } finally {
      await route("del");
    }
    const all = await Promise.all(many.map(subnetsOf));
    expect(all).toEqual(many.map(() => small(...KEYS)));
    const thirds = all.flatMap(Object.values).map((subnet) => Number(subnet.split(".")[2]));
    expect(thirds.filter((third) => third >= 32 && third < 48)).toEqual([]);
    expect(Math.max(...thirds)).toBeGreaterThan(48);
  },
);

step("a destroy frees the block", async () => {
  const { app } = await subnetsOf("firsthop-guest");
  succeeded(await guest.startShipping("destroy", "guest").done);
  expect(await everything("firsthop-guest")).toEqual([]);
  many.push("next");
  await makeNetworks("next");
  expect((await subnetsOf("next")).app).toBe(app);
});
