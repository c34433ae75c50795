import * as fc from "fast-check";
import { expect, test } from "vitest";
import { edgeRoutes } from "../../stacks/components/edge.ts";
import { clashes } from "../../stacks/description/conflicts.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { environments } from "../../stacks/environments.ts";
import { clashesWith } from "../../traefik/sites.ts";
import { asWritten, routesText, servedFor } from "../../traefik/written.ts";

const app = { image: "team/app:1.0.0" };
const read = (id, more) => readDescription(id, { app, domain: `${id}.example.com`, ...more });
const guest = (more) => read("blog", { edge: { join: "firsthop-shop" }, ...more });
const site = (name, domains, certificateNames) => ({ name, id: name, domains, certificateNames });

test("the repository's staging shares production's ports", () => {
  const [staging, production] = ["staging", "production"].map((id) => readDescription(id, environments[id]));
  expect(staging.environment).toMatchObject({
    join: production.environment.name,
    url: "https://staging.example.com",
  });
  expect([...staging.problems, ...clashes([staging.environment, production.environment])]).toEqual([]);
});

test.each([
  [{ swarm: true }, "A swarm restarts Traefik"],
  [{ name: "firsthop-shop" }, "own name"],
  [{ edge: { join: "Shop Production" } }, "cannot start a container's name"],
])("a guest with %j is refused", (more, words) => {
  expect(guest(more).problems).toEqual([{ path: "blog.edge.join", message: expect.stringContaining(words) }]);
});

test("settings of the whole edge are said to have no effect on a guest, and need no secret", () => {
  const { warnings, problems, environment } = guest({
    tls: { dns: { provider: "cloudflare", secrets: ["CF_TOKEN"] }, hsts: "1d" },
    flood: { connections: 5, perSecond: 7 },
  });
  expect(problems).toEqual([]);
  expect(warnings).toEqual([expect.stringContaining("decides flood.connections, tls.dns.")]);
  expect(JSON.stringify(environment)).not.toContain("CF_TOKEN");
  expect(guest().warnings).toEqual([]);
});

test("in one description, a taken domain, a guest's guest and a port clash are told before any deploy", () => {
  const engine = "ssh://host.example.com";
  const problems = (...readings) =>
    [...clashes(readings.map(({ environment }) => environment))].map(({ message }) => message);
  const shop = read("shop", { engine, domain: ["example.com", "*.example.com"] });
  expect(problems(shop, guest({ engine }))).toEqual([expect.stringContaining("shop serves *.example.com")]);
  expect(problems(shop, guest({ engine: "ssh://other.example.com" }))).toEqual([]);
  expect(problems(guest({ engine }), read("wiki", { engine, edge: { join: "firsthop-blog" } }))).toEqual([
    expect.stringContaining('Join "firsthop-shop"'),
  ]);
  expect(problems(shop, read("blog", { engine }))).toEqual([
    expect.stringContaining('edge: { join: "firsthop-shop" }'),
  ]);
});

test.each([
  ["the same name", site("a", ["x.test"]), site("b", ["x.test"]), "is taken"],
  ["a name under a wildcard", site("a", ["m.x.test"]), site("b", ["*.x.test"]), "is taken"],
  ["a name two labels under it", site("a", ["n.m.x.test"]), site("b", ["*.x.test"]), ""],
  [
    "a certificate for the other's name",
    site("a", ["a.test"], ["a.test", "b.test"]),
    site("b", ["b.test"]),
    "covers b.test",
  ],
  [
    "a wildcard certificate over one from ACME",
    site("a", ["a.x.test"], ["*.x.test"]),
    site("b", ["b.x.test"]),
    "covers b.x.test",
  ],
  [
    "a wildcard certificate over an exact one",
    site("a", ["a.x.test"], ["*.x.test"]),
    site("b", ["b.x.test"], ["b.x.test"]),
    "",
  ],
  [
    "one certificate for both",
    site("a", ["a.x.test"], ["*.x.test"]),
    site("b", ["b.x.test"], ["*.x.test"]),
    "",
  ],
])("%s, whichever comes first", (_, one, other, words) => {
  const expected = words ? [expect.stringContaining(words)] : [];
  expect(clashesWith(one, [one, other])).toEqual(expected);
  expect(clashesWith(other, [one])).toEqual(expected);
});

test("an override cannot give a guest another's host, service, entry point or TLS options", () => {
  const { environment } = guest({ app: { ...app, replicas: 2 } });
  const routes = edgeRoutes(environment, ["one", "two"]);
  routes.http.routers.thief = { entryPoints: ["web"], rule: "Host(`shop.example.com`)", service: "app@file" };
  routes.http.routers.spy = { entryPoints: ["metrics"], rule: "Path(`/`)", service: "prometheus@internal" };
  const written = asWritten(environment, environment.domains, { ...routes, tcp: {}, tls: { options: {} } });
  expect(Object.keys(written)).toEqual(["http"]);
  expect(written.http.routers["guest_firsthop-blog_thief"]).toMatchObject({
    rule: "(Host(`blog.example.com`)) && (Host(`shop.example.com`))",
    service: "guest_firsthop-blog_app",
  });
  expect(JSON.stringify(written)).not.toMatch(
    /spy|prometheus|"(app|app-any|app-healthy|flood-rate|headers|retry)"[,\]}]/,
  );
});

test("no text in a guest's routes is a template, and all of it is read back", () => {
  const text = fc.string({ unit: fc.constantFrom("{", "}", "\\", '"', "a", "\u0085", "\n") });
  fc.assert(
    fc.property(text, (value) => {
      const written = routesText({ name: "blog", join: "shop" }, { [value]: { value } });
      expect(written).not.toMatch(/\{\{|\u0085/);
      expect(JSON.parse(written)).toEqual({ [value]: { value } });
    }),
    { seed: 1 },
  );
});

test("each side sees its own part of what Traefik serves, and the owner a stranger's too", () => {
  const names = ["app", "guest_blog_app", "maintenance_blog_app", "maintenance_shop_app", "guest_blog-2_app"];
  const served = { routers: Object.fromEntries(names.map((name) => [name, {}])) };
  const seen = (...args) => Object.keys(servedFor(args[0], served, args[1]).routers);
  expect(seen({ name: "blog", join: "shop" })).toEqual(["guest_blog_app", "maintenance_blog_app"]);
  expect(seen({ name: "shop" })).toEqual(["app", "maintenance_shop_app"]);
  expect(seen({ name: "shop" }, ["blog"])).toEqual(["app", "maintenance_shop_app", "guest_blog-2_app"]);
});
