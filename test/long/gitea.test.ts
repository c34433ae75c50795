/** Someone else's app, which is not Node, as docs/volumes.md describes it. */
import { mkdirSync } from "node:fs";
import { afterAll, beforeAll, expect } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { HOST, labHost, newClient, wipe } from "../support/lab.ts";
import { otherImage } from "../support/other-images.ts";
import { Project, succeeded } from "../support/project.ts";
import { must } from "../support/run.ts";
import { story } from "../support/story.ts";

const [ID, PORT, SECOND_HOST] = ["git", 8173, "198.51.100.12"];
const SITE = `http://app.test:${PORT}`;
const ADMIN = { name: "owner", password: "a-long-password-1" };
const [project, elsewhere] = [new Project(SECRETS), new Project(SECRETS)];
const REPOSITORY = `${SITE.replace("//", `//${ADMIN.name}:${ADMIN.password}@`)}/${ADMIN.name}/notes.git`;
let image;

const visit = (path, options) => send(SITE + path, { to: HOST, from: newClient(), ...options });
const git = (host, folder, ...args) =>
  must("git", ["-c", `http.curloptResolve=app.test:${PORT}:${host}`, "-C", folder, ...args], {
    env: { GIT_CONFIG_GLOBAL: "/dev/null", EMAIL: "owner@example.com", no_proxy: "*" },
  });

function description(more) {
  const app = {
    ...{ image, limiter: false, stopFirst: true, healthPath: "/api/healthz", memoryMb: 1024 },
    volumes: { data: "/var/lib/gitea", config: "/etc/gitea" },
    env: {
      GITEA__server__ROOT_URL: { from: "url" },
      GITEA__database__DB_TYPE: "postgres",
      GITEA__database__HOST: { from: "postgres.host" },
      GITEA__database__NAME: { from: "postgres.database" },
      GITEA__database__USER: { from: "postgres.user" },
      GITEA__database__PASSWD: { from: "postgres.password" },
      GITEA__repository__ENABLE_PUSH_CREATE_USER: "true",
      "GITEA__cron.update_checker__ENABLED": "false",
      ...more,
    },
  };
  return { [ID]: fixtureEnvironment(PORT, { app }) };
}

async function commit(text) {
  project.write("notes/README.md", text);
  await git(HOST, project.path("notes"), "add", ".");
  await git(HOST, project.path("notes"), "-c", "user.name=owner", "commit", "-m", text);
}

async function cloned(host, folder) {
  await git(host, project.directory, "clone", REPOSITORY, folder);
  return git(host, project.path(folder), "log", "--format=%s");
}

beforeAll(async () => {
  image = await otherImage("gitea");
  await project.describe(description()).init(ID);
});

afterAll(async () => {
  await wipe(`firsthop-${ID}`);
  for (const each of [project, elsewhere]) each.remove();
});

const step = story();

step("Gitea deploys from a description, and takes a push", async () => {
  expect(await project.apply(ID)).not.toContain("Warning");
  // The form of the first visit. Gitea lets the variables override what it is told there.
  const form = new URLSearchParams({
    ...{ db_type: "postgres", db_host: "postgres", db_user: "app", db_name: "app", ssl_mode: "disable" },
    ...{ db_passwd: SECRETS.TF_VAR_POSTGRES_PASSWORD, app_name: "Git", run_user: "git", domain: "app.test" },
    ...{ http_port: "3000", app_url: "http://overridden.test/", log_root_path: "/var/lib/gitea/log" },
    ...{ repo_root_path: "/var/lib/gitea/repositories", offline_mode: "on", password_algorithm: "pbkdf2" },
    ...{ admin_name: ADMIN.name, admin_email: "owner@example.com" },
    ...{ admin_passwd: ADMIN.password, admin_confirm_passwd: ADMIN.password },
  });
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  await visit("/", { headers, body: form.toString(), signal: AbortSignal.timeout(120_000) });
  await expect.poll(async () => (await visit("/api/v1/version")).text, { timeout: 60_000 }).toContain("1.25");

  mkdirSync(project.path("notes"));
  await git(HOST, project.path("notes"), "init", "--initial-branch=main");
  await commit("First");
  await git(HOST, project.path("notes"), "push", REPOSITORY, "main");
  const auth = `${ADMIN.name}:${ADMIN.password}`;
  expect((await visit("/api/v1/repos/owner/notes", { auth })).json().html_url).toBe(`${SITE}/owner/notes`);
});

step("the repository survives a release, and every command is content", async () => {
  await project.describe(description({ RELEASE: "second" })).apply(ID);
  await commit("Second");
  await git(HOST, project.path("notes"), "push", REPOSITORY, "main");
  expect(await cloned(HOST, "released")).toBe("Second\nFirst");
  for (const command of [["status"], ["drift"], ["limits"], ["verify", "--connect", HOST]])
    succeeded(await project.firsthop(command[0], ID, ...command.slice(1)));
});

step("and a backup, restored on a new engine", async () => {
  succeeded(await project.firsthop("backup", ID, "backup"));
  await labHost("up", "2", "--experimental", "--ip6tables");
  try {
    await otherImage("gitea", "2");
    elsewhere.env.DOCKER_HOST = process.env.DOCKER_HOST.replace("/1/", "/2/");
    await (await elsewhere.describe(description()).init(ID)).apply(ID);
    succeeded(await elsewhere.firsthop("restore", ID, project.path("backup"), "--yes"));
    await expect.poll(() => cloned(SECOND_HOST, "restored"), { timeout: 30_000 }).toBe("Second\nFirst");
    await commit("Third");
    await git(SECOND_HOST, project.path("notes"), "push", REPOSITORY, "main");
  } finally {
    await labHost("stop", "2");
  }
});
