import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { afterEach, beforeEach, expect, test } from "vitest";
import { Project, succeeded } from "../support/project.ts";
import { REPO } from "../support/run.ts";

let app;
const init = (...flags) => app.run("node", [`${REPO}/cli/main.ts`, "init", "--no-install", ...flags]);

beforeEach(() => {
  app = new Project();
  rmSync(app.path("cdktf.json"));
  const manifest = {
    name: "@team/Corner Shop",
    scripts: { build: "tsc", start: "node dist/main.js" },
    dependencies: { express: "5" },
  };
  app.write("package.json", `\uFEFF${JSON.stringify(manifest)}`);
});
afterEach(() => app.remove());

test("it writes a project, adds to ignore files in their own style, and changes nothing the second time", async () => {
  app.write(".gitignore", "node_modules\r\n/cdktf.out");
  expect(succeeded(await init("--domain", "shop.example.com"))).toContain("app.use(nodeLimiter(limiter));");
  expect(app.read(".gitignore")).toBe(
    "node_modules\r\n/cdktf.out\r\n.firsthop/\r\n.env.firsthop.*\r\n.env.production\r\n/backups/\r\n",
  );
  expect(app.read("stacks/environments.ts")).toMatch(
    /name: "corner-shop-production",\s+domain: "shop.example.com"/,
  );
  expect(app.read("Dockerfile")).toMatch(/npm run build.*CMD \["node", "dist\/main.js"\]/s);
  expect(statSync(app.path(".env.firsthop.production")).mode & 0o777).toBe(0o600);
  expect(readdirSync(app.path(".github/workflows"))).toHaveLength(
    readdirSync(`${REPO}/templates/workflows`).length,
  );

  // As in a teammate's clone, which has the description and not the secrets.
  rmSync(app.path(".env.firsthop.production"));
  app.write("Dockerfile", "FROM mine");
  const { changes } = JSON.parse(succeeded(await init("--json", "--domain", "other.example.com")));
  expect(new Set(changes.map(({ action }) => action))).toEqual(new Set(["kept"]));
  expect(app.read("Dockerfile")).toBe("FROM mine");
  expect(existsSync(app.path(".env.firsthop.production"))).toBe(false);
});

test("bad flags are all named, and nothing is written", async () => {
  const { code, output } = await init("--domain", 'x"; evil()', "--image", "app:latest", "--port", "http");
  expect(code).toBe(1);
  expect(output).toMatch(/is not a host name.*floating tag.*"http" is not allowed/s);
  expect(readdirSync(app.directory)).toEqual(["package.json"]);
});
