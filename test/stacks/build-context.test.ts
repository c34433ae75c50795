import { chmodSync, mkdirSync, symlinkSync } from "node:fs";
import { afterEach, beforeEach, expect, test } from "vitest";
import { hashBuildContext } from "../../stacks/checkout/build-context.ts";
import { Project } from "../support/project.ts";

let project;
const hash = () => hashBuildContext({ context: project.path("app"), dockerfile: "../Dockerfile" });

beforeEach(() => {
  project = new Project();
  mkdirSync(project.path("app"));
  project.write("Dockerfile", "FROM scratch").write("app/main.js", "1").write("app/notes", "1");
  project.write("app/.dockerignore", "notes");
  chmodSync(project.path("app/main.js"), 0o644);
});
afterEach(() => project.remove());

test.for([
  ["a file's content", true, () => project.write("app/main.js", "2")],
  ["the Dockerfile, outside the context", true, () => project.write("Dockerfile", "FROM other")],
  ["a file that others can no longer read", true, () => chmodSync(project.path("app/main.js"), 0o600)],
  ["a new empty folder", true, () => mkdirSync(project.path("app/uploads"))],
  ["a new link", true, () => symlinkSync("missing", project.path("app/link"))],
  ["an ignore file of the Dockerfile's own", true, () => project.write("Dockerfile.dockerignore", "")],
  ["an ignored file", false, () => project.write("app/notes", "2")],
  ["another umask", false, () => chmodSync(project.path("app/main.js"), 0o664)],
])("%s: a rebuild is %s", ([, rebuilds, change]) => {
  const before = hash();
  change();
  expect(hash() !== before).toBe(rebuilds);
});
