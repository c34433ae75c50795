/** `app.assets`, on a site that is busybox's web server, and as a guest on its edge. */
import { afterAll, expect } from "vitest";
import { fixtureEnvironment } from "../deployed/fixture/index.ts";
import { send, tally } from "../support/http.ts";
import { containers, docker, everything, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-tabs";
const PORT = 8263;
const ASSETS = { "/static": "/www/static" };
const FOR_GOOD = "max-age=31536000, immutable";
const project = new Project({ TF_VAR_SITE_PASSWORD: "open sesame" });

const DOCKERFILE = `FROM ${IMAGES.busybox}
ARG V
RUN mkdir -p /www/static/'[id]' && cd /www/static && echo $V >../index.html \\
  && for name in $V.js $V.css $V.wasm $V.yml '[id]'/$V.mjs .$V; do echo $V >"$name"; done \\
  && ln -s /etc/passwd $V.link && echo .js:text/wrong >'[id]'/httpd.conf && chmod 600 $V.css
CMD ["httpd", "-f", "-p", "3000", "-h", "/www"]`;

function site(version, app = {}, changes = {}) {
  const build = { context: "site", args: { V: version } };
  return fixtureEnvironment(PORT, {
    postgres: false,
    valkey: false,
    app: { image: undefined, build, limiter: false, healthPath: "/", assets: ASSETS, ...app },
    ...changes,
  });
}

const described = (...args) => project.write("site/Dockerfile", DOCKERFILE).describe({ tabs: site(...args) });
const get = (path, options, host = "app.test") =>
  send(`http://${host}:${PORT}${path}`, { to: HOST, from: newClient(), ...options });
const answer = async (...args) => {
  const { status, headers, text } = await get(...args);
  return [status, headers["content-type"], headers["cache-control"], text.trim()];
};
const statusOf = async (...args) => (await get(...args)).status;
const firsthop = (command, ...args) => project.firsthop(command, "tabs", ...args);

afterAll(async () => {
  for (const name of [NAME, "firsthop-tabs-guest"]) await wipe(name);
  project.remove();
});

const step = story();

step("the release that served before the setting was added keeps its files", async () => {
  await described("v1", { assets: undefined }).ship("tabs");
  await described("v2", { replicas: 2 }).ship("tabs");
  expect(await answer("/static/v1.js?dpl=1")).toEqual([200, "text/javascript;charset=utf-8", FOR_GOOD, "v1"]);
  expect(await answer("/static/v1.css")).toEqual([200, "text/css;charset=utf-8", FOR_GOOD, "v1"]);
  expect(await answer("/static/v1.wasm")).toEqual([200, "application/wasm", FOR_GOOD, "v1"]);
  expect(await answer("/static/%5Bid%5D/v1.mjs")).toEqual([
    200,
    expect.stringMatching(/script/),
    FOR_GOOD,
    "v1",
  ]);
  expect(await statusOf("/static/v1.js", { method: "HEAD" })).toBe(200);
  const burst = Array.from({ length: 100 }, () => statusOf("/static/v1.js"));
  expect(tally(await Promise.all(burst))).toEqual({ 200: 100 });
  // The app answers for what it has, with its own headers.
  expect(await answer("/static/v2.js")).toEqual([200, expect.any(String), undefined, "v2"]);
});

step("what is no kept file gets a 404 that is not cached", async () => {
  for (const name of ["none.js", "v1.link", ".v1", "", "../../private/images/"]) {
    const { status, headers } = await get("/", { path: `/static/${name}` });
    if (name.startsWith("..")) expect(status).toBeGreaterThanOrEqual(400);
    else expect([name, status, headers["cache-control"]]).toEqual([name, 404, "no-store"]);
  }
  const large = { method: "GET", body: "x".repeat(5000), headers: { "content-length": "5000" } };
  expect(await statusOf("/static/v1.js", large)).toBe(413);
});

step("status and drift know the server, and a repair brings it back with its files", async () => {
  expect(succeeded(await firsthop("status"))).toContain("assets");
  succeeded(await firsthop("drift"));
  await docker("rm", "-f", `${NAME}-assets`);
  await docker("volume", "rm", `${NAME}-assets`);
  expect((await answer("/static/v1.js")).slice(0, 3)).toEqual([404, undefined, "no-store"]);
  expect(await statusOf("/static/v2.js")).toBe(200);
  succeeded(await firsthop("drift", "--repair", "--yes"));
  expect(await statusOf("/static/v1.js")).toBe(200);
});

step("a folder that the image lacks stops the deploy before a release starts", async () => {
  const before = (await containers(NAME, "app")).map(({ Id }) => Id);
  described("v3", { assets: { "/static": "/www/built" } });
  const { code, output } = await project.startShipping("deploy", "tabs").done;
  expect([code, output]).toEqual([1, expect.stringContaining("app.assets names /www/built")]);
  expect((await containers(NAME, "app")).map(({ Id }) => Id)).toEqual(before);
  expect(await statusOf("/static/v1.js")).toBe(200);
});

step("the files are behind the password, the deny list, the flood limit and maintenance", async () => {
  const guards = {
    basicAuth: { user: "team", passwordSecret: "SITE_PASSWORD" },
    limits: { deny: ["203.0.113.251"] },
    flood: { perSecond: 5, burst: 10 },
  };
  await described("v3", {}, guards).ship("tabs");
  const auth = "team:open sesame";
  expect(await statusOf("/static/v1.js")).toBe(401);
  expect(await statusOf("/static/v1.js", { auth })).toBe(200);
  expect(await statusOf("/static/v1.js", { auth, from: "203.0.113.251" })).toBe(403);
  const from = newClient();
  const burst = Array.from({ length: 60 }, () => statusOf("/static/v1.js", { auth, from }));
  expect(Object.keys(tally(await Promise.all(burst)))).toEqual(["200", "429"]);
  succeeded(await firsthop("maintenance", "on"));
  expect(await statusOf("/static/v1.js", { auth })).toBe(503);
  succeeded(await firsthop("maintenance", "off"));
});

step("a rollback keeps the files of the release that it undoes", async () => {
  described("v3");
  succeeded(await project.startShipping("rollback", "tabs").done);
  expect((await get("/")).text).toBe("v2\n");
  expect(await answer("/static/v3.js")).toEqual([200, expect.any(String), FOR_GOOD, "v3"]);
});

step("a guest has files of its own", async () => {
  const guest = { name: "firsthop-tabs-guest", domain: "guest.test", edge: { join: NAME, image: undefined } };
  for (const version of ["g1", "g2"])
    await project.describe({ tabs: site("v3"), guest: site(version, {}, guest) }).ship("guest");
  expect(await answer("/static/g1.js", {}, "guest.test")).toEqual([200, expect.any(String), FOR_GOOD, "g1"]);
  expect([await statusOf("/static/v1.js", {}, "guest.test"), await statusOf("/static/g1.js")]).toEqual([
    404, 404,
  ]);
  succeeded(await project.startShipping("destroy", "guest").done);
  expect(await everything("firsthop-tabs-guest")).toEqual([]);
});

step("the five releases before the serving one are kept, and no more", async () => {
  for (const version of ["v4", "v5", "v6", "v7"]) await described(version).ship("tabs");
  const statuses = await Promise.all([1, 2, 3, 4, 5, 6].map((n) => statusOf(`/static/v${n}.js`)));
  expect(statuses).toEqual([404, 200, 200, 200, 200, 200]);
  expect(await docker("exec", "-u0", `${NAME}-assets`, "ls", "/assets")).toMatch(
    /^merged-\w+\nprivate\nserved$/,
  );
});

step("without the setting, the server and its volume go", async () => {
  await described("v7", { assets: undefined }).ship("tabs");
  expect((await everything(NAME)).filter((name) => name.includes("assets"))).toEqual([]);
  expect([await statusOf("/static/v6.js"), await statusOf("/static/v7.js")]).toEqual([404, 200]);
});
