import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { MOST_ALLOWED, MOST_PAGE_KB, readFlags } from "../../cli/maintenance/options.ts";
import { edgeRoutes } from "../../stacks/components/edge.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import {
  maintenanceIn,
  maintenanceRoutes,
  maintenanceText,
  pageOf,
  spanning,
  splitServed,
} from "../../traefik/maintenance.ts";
import { routesIn } from "../../traefik/routes.ts";

const folder = mkdtempSync(join(tmpdir(), "firsthop-maintenance-"));
afterAll(() => rmSync(folder, { recursive: true }));

const read = (flags) => readFlags(flags, new Date(0));
const saved = (content) => {
  writeFileSync(join(folder, "my page.html"), content);
  return join(folder, "my page.html");
};
const routesFor = (domain) => ({
  http: { routers: { app: { entryPoints: ["web"], rule: `Host(\`${domain}\`)`, service: "app" } } },
});

test.each([
  ["90", 90],
  [" 10M ", 600],
  ["1.5h", 5400],
  ["1ms", 1],
])("--retry-after %j is %i seconds", async (retryAfter, seconds) => {
  expect((await read({ retryAfter })).retryAfterSeconds).toBe(seconds);
});

test("addresses are read however they are spelled or listed", async () => {
  const allow = [" 203.0.113.7, 198.51.100.0/24", "::ffff:203.0.113.7", "[2001:DB8:0::1]", "203.0.113.7/32"];
  expect((await read({ allow })).allow).toEqual(["203.0.113.7", "198.51.100.0/24", "2001:db8::1"]);
});

test.each([
  [{ retryAfter: "0" }, '--retry-after "0" is not a time'],
  [{ retryAfter: "8d" }, "from 1s to 7d"],
  [{ allow: [""] }, '--allow "" is not an address'],
  [{ allow: ["office.test"] }, '--allow "office.test" is not an address'],
  [{ allow: ["203.0.113.7`)"] }, "is not an address"],
  [{ allow: ["203.0.113.7/33"] }, "is not an address"],
  [{ allow: ["0.0.0.0/0"] }, "would let everyone in"],
  [{ allow: Array(MOST_ALLOWED + 1).fill("203.0.113.7") }, "100 is the most"],
  [{ page: "missing.html" }, "cannot be read (ENOENT)"],
  [{ page: "." }, "cannot be read (EISDIR)"],
])("bad flags are refused by name: %#", async (flags, message) => {
  await expect(read(flags)).rejects.toThrow(message);
});

test("a page reads the same from UTF-8, with a mark, or from UTF-16", async () => {
  const text = "<p>Até já</p>\r\n";
  for (const content of [text, `\uFEFF${text}`, Buffer.from(`\uFEFF${text}`, "utf16le")])
    expect(pageOf(await read({ page: saved(content) }))).toBe(text);
});

test("a page that is empty, too large or not text is refused", async () => {
  await expect(read({ page: saved(" \n") })).rejects.toThrow("is empty");
  await expect(read({ page: saved(Buffer.from("Até", "latin1")) })).rejects.toThrow("not text in UTF-8");
  await expect(read({ page: saved("a".repeat(MOST_PAGE_KB * 1024 + 1)) })).rejects.toThrow("over 256 kB");
});

test("the file gives back what was asked for, and holds nothing of the page that a template would run", async () => {
  const page = saved("{{ a }}\n".repeat((MOST_PAGE_KB * 1024) / 8));
  for (const flags of [{}, { page, allow: ["203.0.113.0/24", "2001:db8::1"] }]) {
    const asked = await read(flags);
    const text = maintenanceText("shop", asked, routesFor("a.test"));
    expect(maintenanceIn(text)).toEqual(asked);
    expect(text).not.toContain("{{");
  }
});

test("text that firsthop did not write is neither maintenance nor routes", () => {
  for (const text of ["", "null", "{}", "# {}\n{}", '{"http":{"routers":{"a":{}}}}'])
    expect([maintenanceIn(text), routesIn(text)]).toEqual([undefined, undefined]);
});

test("while the domain changes, both are covered", async () => {
  const both = spanning(routesFor("old.test"), routesFor("new.test"));
  const { routers } = maintenanceRoutes("shop", await read({}), both).http;
  expect(Object.values(routers).map(({ rule }) => rule)).toEqual(["Host(`old.test`)", "Host(`new.test`)"]);
});

test("one site's maintenance is not taken for that of a site whose name starts the same", async () => {
  const served = maintenanceRoutes("shop-staging", await read({}), routesFor("a.test")).http;
  expect(splitServed("shop", served).rest).toEqual(served);
  expect(splitServed("shop-staging", served).maintenance).toEqual(served);
});

test("the edge checks a health path that a limit covers too, as its pass is never limited", () => {
  const app = { image: "team/app:1.4.2", healthPath: "/api/health" };
  const { environment } = readDescription("production", { domain: "example.com", app });
  expect(edgeRoutes(environment, ["one"]).http.services.app.loadBalancer.healthCheck.path).toBe(
    "/api/health",
  );
});
