/** `app.assets` and the key of Server Actions: what is refused. */
import { expect, test } from "vitest";
import { edgeCapabilitiesOf, siteOf } from "../../stacks/components/site.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { listProblems } from "../../stacks/description/problems.ts";
import { generatedValue } from "../../stacks/secrets/seed.ts";
import { ACTIONS_KEY, ACTIONS_KEY_FORM } from "../../stacks/secrets/server-actions.ts";
import { unmetNeeds } from "../../traefik/sites.ts";
import { MINIMAL } from "../support/synthesis.ts";

const ASSETS = { "/static": "/app/static" };
const OLD_EDGE = { edge: { image: "traefik:v3.6.2" } };
const read = (app, changes = {}) =>
  readDescription("production", { ...MINIMAL, app: { ...MINIMAL.app, ...app }, ...changes });

test.for([
  [{ assets: { "/": "/app" } }, {}, /"\/" is not a URL prefix/],
  [{ assets: { "/static/": "/app" } }, {}, /no slash at its end/],
  [{ assets: { "/a/../b": "/app" } }, {}, /is not a URL prefix/],
  [{ assets: { "/a`) || Path(`/b": "/app" } }, {}, /is not a URL prefix/],
  [{ assets: { "/a": "/app/a", "/a/b": "/app/b" } }, {}, /"\/a\/b" is under "\/a"/],
  [{ assets: { "/a": "static" } }, {}, /"static" is not an absolute path/],
  [{ assets: { "/a": "/app/../etc" } }, {}, /has a dot for a folder/],
  [{ assets: { "/a": "/data/a" }, volumes: { uploads: "/data" } }, {}, /is mounted over the image/],
  [{ assets: ASSETS }, { swarm: true }, /app.assets: .*swarm/],
  [{ assets: ASSETS }, OLD_EDGE, /needs Traefik 3.7 or later, and edge.image is "traefik:v3.6.2"/],
])("%j with %j is refused", ([app, changes, message]) => {
  expect(listProblems(read(app, changes).problems)).toMatch(message);
});

test("a guest with assets needs a recent Traefik of its owner", () => {
  const needsOf = (app) => siteOf(read(app, { edge: { join: "owner" } }).environment).needs;
  const edge = (changes) => edgeCapabilitiesOf(read({}, changes).environment);
  expect(unmetNeeds(needsOf({ assets: ASSETS }), edge(OLD_EDGE))).toEqual([expect.stringContaining("3.7")]);
  expect(unmetNeeds(needsOf({ assets: ASSETS }), edge())).toEqual([]);
  expect(unmetNeeds(needsOf({}), edge(OLD_EDGE))).toEqual([]);
});

test("the generated key is one that AES takes, and a hex one is not", () => {
  const form = new RegExp(`^${ACTIONS_KEY_FORM}$`);
  expect(Buffer.from(generatedValue("seed", ACTIONS_KEY), "base64")).toHaveLength(32);
  for (const bytes of [16, 24, 32]) expect(Buffer.alloc(bytes).toString("base64")).toMatch(form);
  expect(Buffer.alloc(32).toString("hex")).not.toMatch(form);
});
