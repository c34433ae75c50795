/** Which engine a deploy reaches, over how many logins, and with which registry login. */
import { chmodSync, mkdirSync } from "node:fs";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { connect as connectEngine } from "../../cli/host/engine/connect.ts";
import { confinementFaults } from "../../cli/setup/doctor/host.ts";
import { engineAddress } from "../../stacks/engine/address.ts";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { docker, IMAGES, wipe } from "../support/lab.ts";
import { buildPage, startLine } from "../support/line.ts";
import { Project, succeeded } from "../support/project.ts";
import { REGISTRY_LOGIN, startRegistry } from "../support/registry.ts";
import { REPO, run } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-line";
const REGISTRY = "127.0.0.1:5190";
const IMAGE = `${REGISTRY}/team/site:1.0.0`;
const project = new Project(SECRETS);
const line = startLine(project.path("engine.sock"));
let sshd, registry;

const site = ({ app, ...changes } = {}) =>
  project.describe({
    line: fixtureEnvironment(8190, {
      postgres: false,
      app: { image: IMAGE, healthPath: "/", stopTimeout: "1s", ...app },
      ...changes,
    }),
  });
const configure = (config) => project.write("docker/config.json", JSON.stringify(config));
const LOGINS = { credsStore: "test", auths: { [REGISTRY]: {}, "https://index.docker.io/v1/": {} } };

beforeAll(async () => {
  const launcher = [`${REPO}/lab/host`, "inside", "1"];
  [sshd, registry] = await Promise.all([
    startSshd(2290),
    startRegistry(project, REGISTRY, { isPrivate: true, launcher }),
  ]);
  await buildPage(`${NAME}:1`);
  await registry.push(`${NAME}:1`, IMAGE);
  await docker("rmi", "-f", `${NAME}:1`);

  for (const folder of ["docker", "bin"]) mkdirSync(project.path(folder));
  const answer = JSON.stringify({ Username: REGISTRY_LOGIN.username, Secret: REGISTRY_LOGIN.password });
  project.write("bin/docker-credential-test", `#!/bin/sh\ncat >/dev/null\necho '${answer}'\n`);
  chmodSync(project.path("bin/docker-credential-test"), 0o755);
  configure(LOGINS);
  Object.assign(project.env, {
    PATH: `${project.path("bin")}:${process.env.PATH}`,
    DOCKER_CONFIG: project.path("docker"),
    DOCKER_HOST: "",
  });
  const endpoint = `host=${line.engine}`;
  succeeded(await project.run("docker", ["context", "create", "line", "--docker", endpoint]));
});

afterAll(async () => {
  registry?.stop();
  line.close();
  await Promise.all([sshd?.stop(), wipe(NAME)]);
  project.remove();
});

afterEach(() => {
  line.drops = undefined;
});

describe("one site", () => {
  const step = story();

  step(
    "engine wins over Docker's variables, a credential helper opens the image, and few logins do it all",
    async () => {
      const logins = sshd.logins();
      const { env } = project;
      project.env = {
        ...env,
        DOCKER_HOST: "tcp://127.0.0.1:1",
        DOCKER_CONTEXT: "absent",
        DOCKER_TLS_VERIFY: "1",
        DOCKER_CERT_PATH: project.path("absent"),
        DOCKER_CERT_MATERIAL: "not a certificate",
        DOCKER_REGISTRY_USER: "nobody",
      };
      try {
        await site(sshd.settings).init("line");
        await project.apply("line");
        succeeded(await project.firsthop("exec", "line", "app", "--", "true"));
      } finally {
        project.env = env;
      }
      expect(sshd.logins() - logins).toBeLessThan(6);
      expect(project.read("cdktf.out/stacks/line/cdk.tf.json")).not.toContain(REGISTRY_LOGIN.password);
    },
  );

  const onTheContext = step(
    "with no engine, Terraform and the commands follow the context, and nothing is replaced",
    async () => {
      configure({ ...LOGINS, currentContext: "line" });
      succeeded(await site().firsthop("exec", "line", "app", "--", "true"));
      succeeded(await project.synth());
      const plan = await project.pendingChanges("line");
      expect(plan.match(/# \S+ (will|must) be \w+/g)).toEqual([
        "# terraform_data.description will be updated",
      ]);
    },
  );

  test.for([
    ["team/private:1.0.0", "docker.io"],
    ["docker.io/team/private:1.0.0", "https://index.docker.io/v1/"],
    ["team/private:1.0.0", undefined],
  ])("%s is pulled with the login for Docker Hub, written %s", async ([image, address]) => {
    await onTheContext();
    Object.assign(project.env, { DOCKER_HOST: "", DOCKER_CONTEXT: "line", TF_VAR_HUB: "hub token" });
    Object.assign(line, { drops: /^POST \S*\/images\/create/, dropped: [] });
    const registries = address ? [{ address, username: "team", passwordSecret: "HUB" }] : [];
    succeeded(await site({ app: { image }, registries }).synth());
    await project.terraform("line", "apply", "-auto-approve", "-target=docker_image.app");
    const [, header] = /^X-Registry-Auth: (\S+)/im.exec(line.dropped[0]);
    const login = address ? { username: "team", password: "hub token" } : REGISTRY_LOGIN;
    expect(JSON.parse(Buffer.from(header, "base64url"))).toMatchObject(login);
    expect(project.read("cdktf.out/stacks/line/cdk.tf.json")).not.toContain(login.password);
  });

  test("a context that is not there fails the plan, and says so", async () => {
    await onTheContext();
    project.env.DOCKER_CONTEXT = "absent";
    const { code, output } = await site().tryApply("line");
    expect([code, output]).toEqual([1, expect.stringMatching(/The Docker context .absent. is not in/)]);
  });
});

test("twenty sessions at once take three logins, also after those were cut, and another key gets none of them", async () => {
  const ssh = (settings, command) => {
    const { sshOptions } = engineAddress({ ...sshd.settings, ssh: settings }, (path) => project.path(path));
    return run("ssh", [...sshOptions, sshd.settings.engine, command]);
  };
  const { ssh: known } = sshd.settings;
  sshd.hangUp();
  const before = sshd.logins();
  mkdirSync(project.path("arrived"));
  const arrived = JSON.stringify(project.path("arrived"));
  const meet = `mktemp -p ${arrived}; until [ $(ls ${arrived} | wc -l) = 20 ]; do sleep 0.5; done`;
  const sessions = await Promise.all(
    Array.from({ length: 20 }, () => ssh(known, `timeout 120 sh -c '${meet}'`)),
  );
  expect(sessions.map(({ code, stderr }) => [code, stderr])).toEqual(Array(20).fill([0, ""]));
  expect(sshd.logins() - before).toBe(3);
  expect((await ssh({ ...known, identityFile: "absent" }, "true")).stderr).toContain("Permission denied");
  expect((await ssh({ ...known, knownHostsFile: "absent" }, "true")).stderr).toContain("verification failed");
});

test("doctor tells an engine that refuses no-new-privileges from one that runs nothing", async () => {
  const engine = await connectEngine({ host: line.engine, sshOptions: [] });
  const faults = (drops) => {
    line.drops = drops;
    return confinementFaults(engine, { owner: { id: "line", name: NAME }, toolsImage: IMAGES.busybox });
  };
  expect(await faults(undefined)).toEqual([]);
  expect(await faults(/no-new-privileges/)).toEqual([expect.stringContaining("as Docker from Snap does")]);
  expect(await faults(/containers\/create/)).toEqual([expect.stringContaining("It cannot run")]);
});
