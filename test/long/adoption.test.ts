/** An install from a git URL builds the package with all its development packages, which takes minutes. */
import { rmSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { Adopter } from "../support/adopter.ts";
import { copyOfCheckout } from "../support/checkout.ts";
import { containers, IMAGES, wipe } from "../support/lab.ts";
import { succeeded } from "../support/project.ts";
import { must } from "../support/run.ts";

const app = new Adopter("git-shop", 8160);

afterAll(async () => {
  await wipe(app.name);
  app.remove();
});

test("installed from a git URL, init, doctor and a deploy give a 429 and no drift", async () => {
  const repository = await copyOfCheckout();
  rmSync(`${repository}/node_modules`);
  const commit =
    "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test";
  await must("sh", ["-c", commit], { cwd: repository });
  await app.online("npm", "install", `git+file://${repository}`);

  // A build cannot reach the repository, so this app has a Dockerfile of its own, which copies its packages.
  await must("cp", ["-r", "node_modules", "runtime"], { cwd: app.directory });
  app.write(
    "Dockerfile",
    `FROM ${IMAGES.node}\nCOPY runtime /node_modules\nCOPY server.js /\nCMD ["node", "/server.js"]\n`,
  );
  app.write(".dockerignore", "*\n!runtime\n!server.js\n");
  await app.online("firsthop", "init");
  await app.expectToDeploy();
  rmSync(repository, { recursive: true });
});

test("under CDK Terrain the same state plans empty, and a release deploys", async () => {
  // The steps in docs/deploy.md.
  await app.online("npm", "uninstall", "cdktf", "@cdktf/provider-docker", "constructs");
  await app.online(
    "npm",
    "pkg",
    "set",
    "overrides.@cdktf/provider-docker.cdktf=$cdktf",
    "devDependencies.cdktf=npm:cdktn@0.24.0",
  );
  await app.online(
    "npm",
    "install",
    "-D",
    "cdktn@0.24.0",
    "cdktn-cli@0.24.0",
    "@cdktf/provider-docker@12",
    "constructs@~10.6",
  );
  expect(JSON.parse(app.read("node_modules/cdktf/package.json")).name).toBe("cdktn");

  const cdktn = async (...args) => succeeded(await app.run("cdktn", [...args, "--skip-provider-lock"]));
  expect(await cdktn("diff", "dev")).toContain("No changes.");
  expect(app.synthesized("dev")["//"].metadata.version).toBe("0.24.0");

  const [before] = await containers(app.name, "app");
  app.write("server.js", `${app.read("server.js")}// A new release.\n`);
  await cdktn("deploy", "dev", "--auto-approve");
  expect((await containers(app.name, "app")).map(({ Id }) => Id === before.Id)).toEqual([false]);
  expect(succeeded(await app.run("firsthop", ["deploy", "dev"]))).toContain("dev is up to date");
  succeeded(await app.run("firsthop", ["doctor"]));
  succeeded(await app.run("firsthop", ["drift", "dev"]));
});
