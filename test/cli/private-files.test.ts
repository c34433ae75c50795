import { afterEach, beforeEach, expect, test } from "vitest";
import { Project, succeeded } from "../support/project.ts";

const SECRET = "BETTER_AUTH_SECRET=3f9a1c77b2e04d5a8c6f3f9a1c77b2e04d5a8c6f";
const OWN = ".firsthop\ncdktf.out\n";
let project;

const describe = (settings) => project.describe({ dev: { app: { build: { context: "." } }, ...settings } });
async function found() {
  const { code, stdout } = await project.firsthop("check", "--json");
  const [{ findings, unused }] = JSON.parse(stdout).environments;
  expect([code, unused]).toEqual([findings.length > 0 ? 2 : 0, []]);
  expect(stdout).not.toContain(SECRET.split("=")[1]);
  return findings.map(({ code, resource, problem }) => `${code} ${resource}: ${problem}`);
}

beforeEach(async () => {
  project = new Project()
    .write("Dockerfile", "FROM scratch")
    .write(".dockerignore", `${OWN}.git\n`)
    .write(".gitignore", OWN);
  succeeded(await project.run("git", ["init", "-q"]));
  project.write("old copies/monday/postgres.dump", "rows").write("old copies/monday/acme.json", "{}");
  project.write(".env.production", `\uFEFFexport ${SECRET}\r\n`);
  project.write(".env.example", SECRET).write(".env", "DATABASE_URL=postgres://me:postgres@localhost/app");
});
afterEach(() => project.remove());

test("check finds the secrets and backups that git or a build would take, until both ignore them", async () => {
  describe();
  const inGit = [
    "private-file .env.production: Git would take a file that holds BETTER_AUTH_SECRET.",
    "private-file old copies/monday: Git would take a backup.",
  ];
  expect(await found()).toEqual([
    ...inGit,
    ...inGit.map((line) => line.replace("Git would take", "The image's build would be sent")),
  ]);

  succeeded(await project.run("git", ["add", ".env.production"]));
  for (const file of [".gitignore", ".dockerignore"])
    project.write(file, `${project.read(file)}.env.production\nold copies/\n`);
  expect(await found()).toEqual([inGit[0]]);
  succeeded(await project.run("git", ["rm", "--cached", ".env.production"]));
  expect(await found()).toEqual([]);
});

test("a waiver names the path, and the secretsFile is found under any name", async () => {
  project.write("keys.txt", "").write(".dockerignore", "*");
  const waivers = [".env.production", "old copies/monday", "only/on/a/laptop"].map((resource) => ({
    code: "private-file",
    resource,
    reason: "Made-up data, for the tests.",
  }));
  describe({ waivers, secretsFile: "keys.txt" });
  expect(await found()).toEqual(["private-file keys.txt: Git would take the secretsFile."]);
});
