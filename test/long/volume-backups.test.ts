/** Backups and restores of the app's and an accessory's volumes. */
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { containers, docker, everything, HOST, IMAGES, labHost, OUTSIDE, wipe } from "../support/lab.ts";
import { kill, prints } from "../support/lock.ts";
import { Project, succeeded } from "../support/project.ts";
import { startRegistry } from "../support/registry.ts";
import { released } from "../support/released.ts";
import { must, REPO } from "../support/run.ts";
import { story } from "../support/story.ts";

const [ID, NAME] = ["files", "firsthop-files"];
const project = new Project(SECRETS);
const SERVE = "httpd -p 3000 -h /etc";

/** With the file "late", only Docker's health check gets through at first, and Traefik's does not. */
const APP = `[ ! -e /empty/late ] || timeout 10 httpd -f -p 127.0.0.1:3000 -h /etc; ${SERVE} -f`;

/** It counts into one volume and then the other, so at any one moment the two differ by at most one. */
const LEDGER = `[ ! -e /first/poison ] || exit 9
${SERVE}; n=$(cat /second/count || echo 0)
while n=$((n + 1)); do
  for each in first second; do echo $n >/$each/next; mv /$each/next /$each/count; done; sleep 0.02
done`;

function describe({ app, ...changes } = {}) {
  const server = { image: changes.toolsImage ?? IMAGES.busybox, stopTimeout: "1s" };
  const volumes = { uploads: "/data", empty: "/empty" };
  const ledger = {
    command: ["sh", "-c", LEDGER],
    port: 3000,
    volumes: { first: "/first", second: "/second" },
  };
  return project.describe({
    [ID]: fixtureEnvironment(8181, {
      app: { ...server, command: ["sh", "-c", APP], healthPath: "/group", volumes, ...app },
      accessories: { ledger: { ...server, ...ledger } },
      ...changes,
    }),
  });
}

const firsthop = (command, ...args) => project.firsthop(command, ID, ...args);
const begin = (command, ...args) => project.start("node", [`${REPO}/dist/cli/main.js`, command, ID, ...args]);
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 100 });
const inside = async (role, script) =>
  docker("exec", (await containers(NAME, role))[0].Id, "sh", "-ec", script);
function asRoot(key, script) {
  const mount = `--mount=source=${NAME}-${key},target=/v,volume-nocopy`;
  return docker("run", "--rm", "--network=none", mount, IMAGES.busybox, "sh", "-ec", `cd /v; ${script}`);
}

/** All that a backup must keep of each file. */
const LISTING = `{ find . -exec stat -c '%N %F %u:%g %a %Y' {} +; find . -type f -exec stat -c '%n %h' {} + -exec md5sum {} +; } |
  sort | cat -v`;
const listing = () => Promise.all(["app_uploads", "app_empty"].map((key) => asRoot(key, LISTING)));

const ODD_FILES = `long=$(printf '%0120d' 7)
mkdir -p 'a folder/empty' $long/$long .hidden; mkdir -m 2750 shared; mkfifo pipe
for name in plain -rf '*' "it's \\"quoted\\"" "$(printf 'two\\nlines')" "$(printf 'caf\\351\\201')" 日本語 ..dots $long/$long/$long; do
  echo "$name" >"./$name"
done
: >nothing; head -c 40000000 /dev/urandom >large
ln plain 'a folder/hard'; ln $long/$long/$long far; ln -s plain near; ln -s /etc/passwd absolute; ln -s ../../$long dangling
chown -hR 1000:1000 .; chown -h 33:44 shared near large; chmod 4755 plain; chmod 0 nothing; chmod 500 .hidden; chmod 750 .
find . -exec touch -h -d @1500000000 {} +`;

async function expectTidy() {
  await eventually(async () => expect(await docker("ps", "-aqf", `name=${NAME}-task`)).toBe(""));
  expect((await everything(NAME)).filter((name) => /restoring/.test(name))).toEqual([]);
  await eventually(async () =>
    expect(await docker("volume", "ls", "-qf", "dangling=true")).not.toMatch(/^\w{64}$/m),
  );
}

async function expectCounting() {
  const before = await inside("accessory", "cat /second/count");
  await eventually(async () => expect(await inside("accessory", "cat /second/count")).not.toBe(before));
}

/** A copy of the first backup, whose checksums hold, with another archive for one volume. */
async function forged(name, setting, make) {
  const path = (file) => project.path(`${name}/${file}`);
  cpSync(project.path("first"), path(""), { recursive: true });
  mkdirSync(path("tree"));
  await make((...args) => must("tar", ["-Pf", path(`${setting}.tar`), ...args], { cwd: path("tree") }), path);
  const [archive, manifest] = [
    readFileSync(path(`${setting}.tar`)),
    JSON.parse(readFileSync(path("manifest.json"))),
  ];
  manifest.volumes[setting] = {
    bytes: archive.length,
    sha256: createHash("sha256").update(archive).digest("hex"),
  };
  writeFileSync(path("manifest.json"), JSON.stringify(manifest));
  return name;
}

/** So that the two counts are read far apart, whichever way the files are listed. */
const addBallast = () =>
  inside("accessory", "for each in first second; do head -c 60000000 /dev/zero >/$each/ballast; done");

let original;

beforeAll(async () => {
  await describe().init(ID);
  await project.apply(ID);
  await asRoot("app_uploads", ODD_FILES);
  await addBallast();
  original = await listing();
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

const step = story();
const countIn = async (folder, volume) =>
  Number(
    await must("tar", [
      "-xOf",
      project.path(`${folder}/accessories.ledger.volumes.${volume}.tar`),
      "./count",
    ]),
  );

step("a backup holds a plain tar of each volume, and an accessory's are of one moment", async () => {
  const output = succeeded(await firsthop("backup", "first"));
  expect(output).toMatch(/postgres\.dump.*app\.volumes\.uploads\.tar.*ledger was paused/s);
  expect([0, 1]).toContain((await countIn("first", "first")) - (await countIn("first", "second")));
  await expectCounting();
  await expectTidy();
});

step("the released firsthop refuses a backup that it would restore only in part", async () => {
  const check = [`${released("0.2.0")}/dist/cli/main.js`, "restore", ID, "first", "--check"];
  expect(await project.run("node", check)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Upgrade it"),
  });
});

step("a restore brings back every file as it was, and nothing newer", async () => {
  await inside(
    "app",
    "cd /data; rm -r 'a folder' near; echo newer | tee plain .newer /empty/newer; chmod 777 .",
  );
  await inside("accessory", "touch /first/newer");
  succeeded(await firsthop("restore", "first", "--yes"));
  expect(await listing()).toEqual(original);
  expect(await inside("accessory", "ls /first")).not.toContain("newer");
  await expectCounting();
  await expectTidy();
  expect(await project.pendingChanges(ID)).toBe("");
});

step("files that shrink and vanish under a backup spoil none of the others", async () => {
  const churn = `mkdir /data/churn; cd /data/churn
while [ ! -e /tmp/enough ]; do
  truncate -s 200M log; mkdir folder; for n in 1 2 3 4 5 6 7 8 9; do echo $n >folder/$n; done
  sleep 0.1; : >log; rm -r folder; sleep 0.02
done; cd ..; rm -r churn`;
  const churning = inside("app", churn);
  const stop = () => inside("app", "touch /tmp/enough").then(() => churning);
  try {
    for (const folder of ["busy-1", "busy-2", "busy"])
      succeeded(await firsthop("backup", folder, "--only", "uploads"));
  } finally {
    await stop();
  }
  await inside("app", "rm /data/plain");
  succeeded(await firsthop("restore", "busy", "--yes"));
  await asRoot("app_uploads", "rm -r churn; touch -d @1500000000 .");
  expect(await listing()).toEqual(original);
  await expectTidy();
});

step("an accessory runs on when its backup is killed or frozen in the pause", async () => {
  // A file that keeps changing is copied again in the pause, which makes that long enough to catch.
  const writing = inside(
    "accessory",
    "cd /first; truncate -s 600M huge; while touch -c huge && [ -e huge ]; do sleep 0.05; done",
  );
  onTestFinished(() => asRoot("accessory_ledger_first", "rm huge").then(() => writing));
  // Read here: asking the engine can take longer than the pause.
  const [{ Id, State }] = await containers(NAME, "accessory");
  const processes = (await docker("top", Id, "-o", "pid,ppid,args"))
    .split("\n")
    .map((line) => line.trim().split(/\s+/));
  const status = `/proc/${processes.find(([, parent, program]) => parent === `${State.Pid}` && program === "sh")[0]}/status`;
  for (const signal of ["SIGKILL", "SIGSTOP"]) {
    const backup = begin("backup", signal, "--only", "first");
    onTestFinished(() => kill(backup));
    const isStopped = () => expect(readFileSync(status, "utf8"), backup.output()).toContain("T (stopped)");
    await vi.waitFor(isStopped, { timeout: 90_000, interval: 5 });
    backup.child.kill(signal);
    await expectCounting();
    await kill(backup);
    expect(existsSync(project.path(`${signal}/manifest.json`))).toBe(false);
    await expectTidy();
  }
});

step("an archive that reaches outside its volume is refused, and nothing is written", async () => {
  const started = async () => (await containers(NAME)).map(({ State }) => State.StartedAt);
  const before = await started();
  const other = await docker("volume", "inspect", "-f", "{{.Mountpoint}}", `${NAME}-app_empty`);
  const renamed = (name) => (tar, path) => {
    writeFileSync(path("tree/file"), "escaped");
    return tar("-c", `--transform=s|file|${name}|`, "file");
  };
  const through = (target) => async (tar, path) => {
    symlinkSync(target, path("tree/link"));
    writeFileSync(path("tree/file"), "escaped");
    await tar("-c", "--transform=s|^file|link/escaped|", "link", "file");
  };
  for (const [name, make, complaint] of [
    ["absolute", renamed(`${other}/escaped`), "outside the volume"],
    ["upwards", renamed("a/../../empty/escaped"), '"a/../../empty/escaped", which is outside'],
    ["linked", through(other), "Loading app.volumes.uploads failed"],
    ["neighbour", through("../empty"), "Loading app.volumes.uploads failed"],
  ]) {
    const folder = await forged(name, "app.volumes.uploads", make);
    const { code, stderr } = await firsthop("restore", folder, "--yes", "--only", "empty,uploads");
    expect([code, stderr]).toEqual([1, expect.stringContaining(complaint)]);
  }
  expect([await listing(), await started()]).toEqual([original, before]);
  await expectTidy();
});

step("every volume is put back if an accessory does not start on its own", async () => {
  await inside("app", "echo newer >/data/newer");
  const newer = await listing();
  const folder = await forged("poisoned", "accessories.ledger.volumes.first", (tar, path) => {
    writeFileSync(path("tree/poison"), "");
    return tar("-c", ".");
  });
  const { code, stderr } = await firsthop("restore", folder, "--yes", "--only", "volumes");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/ledger crashed.*back as it was/s)]);
  expect(await listing()).toEqual(newer);
  await expectCounting();
  await expectTidy();
});

step("a restore ends only when visitors reach the app again", async () => {
  await inside("app", "touch /empty/late");
  succeeded(await firsthop("backup", "late", "--only", "empty"));
  succeeded(await firsthop("restore", "late", "--yes"));
  expect((await send("http://app.test:8181/group", { to: HOST })).status).toBe(200);
  await inside("app", "rm /empty/late");
});

step("a restore that is killed in the swap stops a backup, and can be run again", async () => {
  const restore = begin("restore", "first", "--yes", "--only", "volumes");
  await prints(restore, "Swapping accessories");
  await kill(restore);
  expect(await firsthop("backup", "between")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("was cut short"),
  });
  succeeded(await firsthop("restore", "first", "--yes", "--only", "volumes"));
  expect(await listing()).toEqual(original);
  await expectCounting();
  await expectTidy();
});

step("a backup says which volumes the description and the host disagree on", async () => {
  onTestFinished(() => describe());
  describe({ app: { volumes: { uploads: "/data", planned: "/planned" } } });
  const refused = await firsthop("backup", "ahead");
  expect([refused.code, refused.stderr]).toEqual([
    1,
    expect.stringContaining("app.volumes.planned is in the"),
  ]);
  expect(existsSync(project.path("ahead"))).toBe(false);
  describe({ app: { volumes: { uploads: "/data" } }, accessories: undefined });
  expect(succeeded(await firsthop("backup", "behind"))).toContain(
    `${NAME}-app_empty is on the host and not in`,
  );
});

step("on a new engine, the volumes are back, and belong to the user that runs there", async () => {
  await wipe(NAME);
  await labHost("up", "2", "--experimental", "--ip6tables");
  const first = process.env.DOCKER_HOST;
  process.env.DOCKER_HOST = first.replace("/1/", "/2/");
  try {
    const migrate = ["sh", "-c", "[ ! -e /data/plain ] || cp /data/plain /empty/migrated"];
    await describe({ engine: process.env.DOCKER_HOST, app: { user: "1500:1600", migrate } }).apply(ID);
    succeeded(await firsthop("restore", "first", "--yes"));
    const script =
      "cd /data; cat near /empty/migrated; echo more >>plain; touch 'a folder/empty/new'; stat -c %u:%g large";
    expect(await inside("app", script)).toBe("plain\nplain\n1500:1600");
    expect(await inside("accessory", "stat -c %s /first/ballast")).toBe("60000000");
    expect(Number(await inside("accessory", "cat /first/count"))).toBeGreaterThanOrEqual(
      await countIn("first", "second"),
    );
    await expectCounting();
  } finally {
    await wipe(NAME);
    process.env.DOCKER_HOST = first;
    await labHost("stop", "2");
  }
});

step(
  "on a swarm, where the accessory is process 1, a backup pauses it in its task, and restores",
  async () => {
    await labHost("up", "3", `--insecure-registry=${OUTSIDE}/32`);
    const first = process.env.DOCKER_HOST;
    process.env.DOCKER_HOST = first.replace("/1/", "/3/");
    const registry = await startRegistry(project, `${OUTSIDE}:5081`);
    try {
      const pushed = async (image) => {
        await registry.push(image, `${OUTSIDE}:5081/${image}`);
        return `${OUTSIDE}:5081/${image}`;
      };
      const [toolsImage, edge, valkey] = await Promise.all(
        [IMAGES.busybox, IMAGES.traefik, IMAGES.valkey].map(pushed),
      );
      await docker("swarm", "init", "--advertise-addr", "198.51.100.13");
      const images = { toolsImage, edge: { image: edge }, valkey: { image: valkey }, postgres: false };
      await describe({
        engine: process.env.DOCKER_HOST,
        swarm: { encrypted: false },
        allowDataLoss: true,
        ...images,
      }).apply(ID);
      await addBallast();
      await inside("app", "echo kept >/data/file");
      const tasks = async () => (await containers(NAME, "accessory")).map(({ Id }) => Id);
      const before = await tasks();

      succeeded(await firsthop("backup", "swarm"));
      expect([0, 1]).toContain((await countIn("swarm", "first")) - (await countIn("swarm", "second")));
      expect(await must("tar", ["-xOf", project.path("swarm/app.volumes.uploads.tar"), "./file"])).toBe(
        "kept",
      );
      await expectCounting();
      expect(await tasks()).toEqual(before);
      await inside("app", "echo changed >/data/file");
      succeeded(await firsthop("restore", "swarm", "--yes"));
      expect(await inside("app", "cat /data/file")).toBe("kept");
      await expectCounting();
    } finally {
      process.env.DOCKER_HOST = first;
      await Promise.all([labHost("stop", "3"), registry.stop()]);
    }
  },
);
