/** The repository's own `dev` environment and the example app, from first deploy to destroy. */
import { once } from "node:events";
import { readdirSync, symlinkSync } from "node:fs";
import { get } from "node:http";
import { connect, createServer } from "node:net";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from "vitest";
import { FORGEABLE_HEADERS } from "../../traefik/address-headers.ts";
import { valkeyCli } from "../../valkey/scripts.ts";
import { cookiesOf, isOpen, send, tally } from "../support/http.ts";
import {
  addressOf,
  containers,
  docker,
  envOf,
  everything,
  HOST,
  healthOf,
  IMAGES,
  newClient,
  wipe,
} from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { must, REPO, run } from "../support/run.ts";

const NAME = "firsthop-dev";
const PORT = 8100;
const SITE = `http://127.0.0.1:${PORT}`;
const PASSWORD = "correct horse battery staple";
const project = new Project({ FIRSTHOP_DEV_PORT: String(PORT) });
const printed = [];

const visit = (path, options) => send(SITE + path, { to: HOST, from: newClient(), ...options });
const one = async (role) => (await containers(NAME, role))[0];
const valkey = (...args) => docker("exec", `${NAME}-valkey`, ...valkeyCli(...args));
const signIn = (email, from) =>
  visit("/api/auth/sign-in/email", { from, json: { email, password: PASSWORD } });
const signUp = (email) =>
  visit("/api/auth/sign-up/email", { json: { name: "Test", email, password: PASSWORD } });
const busybox = (network, ...command) =>
  run("docker", ["run", "--rm", "--network", network, IMAGES.busybox, ...command]);

/** Sends the page's form, and returns the path of the file. */
async function uploadAs(cookie, content) {
  const form = new FormData();
  form.set("intent", "upload");
  form.set("file", new File([content], "file.txt"));
  const encoded = new Response(form);
  const headers = { cookie, "content-type": encoded.headers.get("content-type") };
  expect((await visit("/", { headers, body: await encoded.text() })).status).toBe(303);
  return /href="(\/uploads\/[^"]+)"/.exec((await visit("/", { headers: { cookie } })).text)[1];
}

/** Traefik must see it down first. Otherwise a check that began while it was away can fail after it has served. */
async function restartApp() {
  const { Id } = await one("app");
  const untilAnswered = (status) =>
    vi.waitFor(async () => expect((await visit("/healthz")).status).toBe(status), {
      timeout: 30_000,
      interval: 250,
    });
  await docker("stop", Id);
  await untilAnswered(503);
  await docker("start", Id);
  await untilAnswered(200);
}

beforeAll(async () => {
  symlinkSync(`${REPO}/example`, project.path("example"));
  project.write("main.mjs", `import "${REPO}/stacks/main.ts";`);
  printed.push(await project.deploy("dev"));
});

beforeEach(() => project.ensure("dev"));

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

test("the plan after a deploy is empty", async () => {
  expect(succeeded(await project.run("cdktf", ["diff", "dev"]))).toContain("No changes.");
});

test("an unfinished environment refuses to deploy, and says what it lacks", async () => {
  await project.terraform("production", "init");
  const { code, output } = await project.terraform("production", "plan");
  expect(code).toBe(1);
  expect(output).toContain("production.app.image: Name the app's image");
});

test("every container is healthy, bounded and unprivileged", async () => {
  await vi.waitFor(async () => expect(tally(await healthOf(NAME))).toEqual({ healthy: 6 }), 30_000);
  const all = await containers(NAME);
  for (const { Id, Config, HostConfig, Mounts } of all) {
    const status = await docker("exec", Id, "cat", "/proc/1/status");
    expect(status).toMatch(/^Uid:\s+[1-9]/m);
    expect(status).toMatch(/^CapBnd:\s+0+$/m);
    expect(status).toMatch(/^NoNewPrivs:\s+1$/m);
    expect((await run("docker", ["exec", "-u", "0", Id, "touch", "/written"])).output).toContain("Read-only");
    expect(HostConfig).toMatchObject({
      RestartPolicy: { Name: "unless-stopped" },
      LogConfig: { Config: { "max-size": "10m" } },
    });
    expect(HostConfig.Memory).toBeGreaterThan(0);
    expect(Config.Labels["firsthop.environment"]).toBe("dev");
    expect(Mounts.filter(({ Type }) => Type === "bind")).toEqual([]);
  }
});

test("a person signs up, signs in and writes, and sees the wait on a fourth quick sign-in", async () => {
  // The browser opens the address that `npm start` prints; this carries it to the edge from one outside address.
  let from = newClient();
  const sockets = [];
  const relay = createServer((browserSide) => {
    const edgeSide = connect({ host: HOST, port: PORT, localAddress: from });
    sockets.push(browserSide, edgeSide);
    browserSide
      .on("error", () => {})
      .pipe(edgeSide.on("error", () => {}))
      .pipe(browserSide);
  }).listen(PORT, "127.0.0.1");
  const moveToNewAddress = () => {
    from = newClient();
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  const browser = await chromium.launch({
    executablePath: await must("sh", ["-c", "command -v chromium"]),
    args: [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--disable-quic",
    ],
  });
  try {
    const page = await browser.newPage({ baseURL: SITE });
    const open = async (path) => {
      await page.goto(path);
      await page.waitForSelector("body[data-hydrated=true]");
    };
    const submit = async (button, fields) => {
      for (const [label, value] of Object.entries(fields)) await page.getByLabel(label).fill(value);
      const answered = page.waitForResponse((response) => response.request().method() === "POST");
      await page.getByRole("button", { name: button }).click();
      return (await answered).status();
    };
    const account = { Email: "browser@example.com", Password: PASSWORD };

    await open("/sign-up");
    await submit("Sign up", { Name: "Test", ...account });
    await page.getByText("Signed in as").waitFor();
    await page.context().clearCookies();
    await open("/sign-in");
    await submit("Sign in", account);
    await page.getByText("Signed in as").waitFor();
    await open("/");
    await submit("Add note", { "New note": "Three small words" });
    await vi.waitFor(async () => {
      await page.reload();
      expect(await page.getByRole("list", { name: "Your notes" }).innerText()).toMatch(
        /Three small words.*3 words/s,
      );
    }, 20_000);
    await open("/");
    const file = { name: "list.txt", mimeType: "text/plain", buffer: Buffer.from("milk") };
    await page.getByLabel("A file").setInputFiles(file);
    await submit("Upload", {});
    await page.getByRole("link", { name: "list.txt" }).waitFor();

    // Each reading reserves 50 of the user's 100 words, and is charged what it streams.
    const reading = page.locator("#reading");
    await submit("Read them back", {});
    await reading.getByText("Three small words Words read: 3. Left this hour: 97.").waitFor();
    await submit("Add note", { "New note": "word ".repeat(60) });
    await submit("Read them back", {});
    await reading.getByText(/^(word ?)+$/).waitFor();
    await reading.getByText("Words read: 50. Left this hour: 47.").waitFor();
    expect(await submit("Read them back", {})).toBe(429);
    await reading.getByText("Try again in 60 minutes.").waitFor();

    await page.context().clearCookies();
    moveToNewAddress();
    await open("/sign-in");
    const statuses = [];
    for (let attempt = 0; attempt < 4; attempt++)
      statuses.push(await submit("Sign in", { ...account, Password: "a wrong password" }));
    expect(statuses[3]).toBe(429);
    expect(statuses.slice(0, 3)).not.toContain(429);
    await page
      .getByRole("alert")
      .getByText(/Try again in \d+ seconds?/)
      .waitFor();
  } finally {
    await browser.close();
    moveToNewAddress();
    relay.close();
  }
});

describe("the client's address", () => {
  test("is the true one, whatever headers the client sends", async () => {
    const forged = ["X-Real-Ip", "X-Forwarded-For", "X-Firsthop-Edge", ...FORGEABLE_HEADERS].map((name) => [
      name,
      "192.0.2.66",
    ]);
    for (const connection of ["close", "close, X-Real-Ip, X-Firsthop-Edge"]) {
      const from = newClient();
      const response = await visit("/api/whoami", {
        from,
        headers: { ...Object.fromEntries(forged), connection },
      });
      expect(response.json().ip).toBe(from);
    }
  });

  test("keeps one client's refusals from another", async () => {
    const [first, second] = [newClient(), newClient()];
    const answers = await Promise.all(
      [1, 2, 3, 4, 5].map((number) => signIn(`nobody${number}@example.com`, first)),
    );
    expect(tally(answers.map(({ status }) => status))).toEqual({ 401: 3, 429: 2 });
    expect((await signIn("nobody1@example.com", second)).status).toBe(401);
  });

  test("cannot be passed off by a neighbouring container", async () => {
    const [app, worker] = [await one("app"), await one("worker")];
    const url = `http://${addressOf(app, `${NAME}-data`)}:3000/api/whoami`;
    const ask = async (proof) => {
      const headers = ["--header", "X-Real-Ip: 192.0.2.66", "--header", `X-Firsthop-Edge: ${proof}`];
      return JSON.parse(await docker("exec", worker.Id, "wget", "-qO-", ...headers, url)).ip;
    };
    expect(await ask("a guess")).toBeNull();
    expect(await ask(envOf(app).EDGE_SECRET)).toBe("192.0.2.66");
    expect(JSON.stringify(worker)).not.toContain(envOf(app).EDGE_SECRET);
  });
});

describe("isolation", () => {
  test("only the edge's port is open to the outside", async () => {
    const ports = { app: 3000, valkey: 6379, postgres: 5432, edge: 8082 };
    const doors = (await containers(NAME)).flatMap(({ Config, NetworkSettings }) => {
      const port = ports[Config.Labels["firsthop.role"]];
      const addresses = Object.values(NetworkSettings.Networks).map(({ IPAddress }) => IPAddress);
      return port ? [HOST, ...addresses].map((address) => [address, port]) : [];
    });
    const open = await Promise.all(
      [[HOST, PORT], ...doors].map(async (door) => ((await isOpen(...door)) ? [door.join(":")] : [])),
    );
    expect(doors).toHaveLength(13);
    expect(open.flat()).toEqual([`${HOST}:${PORT}`]);
    expect((await visit("/api/rawdata")).status).toBe(404);
  });

  test("Traefik cannot reach the stores", async () => {
    const knock = async (role, port, from) => {
      const address = addressOf(await one(role), `${NAME}-data`);
      return (
        await run("docker", ["exec", (await one(from)).Id, "nc", "-w", "1", address, port, "-e", "true"])
      ).code;
    };
    const codes = [
      knock("valkey", "6379", "app"),
      knock("valkey", "6379", "edge"),
      knock("postgres", "5432", "edge"),
    ];
    expect(await Promise.all(codes)).toEqual([0, 1, 1]);
  });

  test("Valkey refuses a client with no password, and the app its administration", async () => {
    const ask = async (...lines) =>
      (
        await busybox(
          `${NAME}-data`,
          "sh",
          "-c",
          'printf "%s\\r\\n" "$@" QUIT | nc valkey 6379',
          "-",
          ...lines,
        )
      ).output;
    expect(await ask("GET anything")).toContain("NOAUTH");
    const { password } = new URL(envOf(await one("app")).VALKEY_URL);
    const answers = await ask(
      `AUTH app ${password}`,
      "PING",
      "FLUSHALL",
      "CONFIG SET appendonly no",
      "KEYS *",
    );
    expect(answers.match(/PONG|NOPERM/g)).toEqual(["PONG", "NOPERM", "NOPERM", "NOPERM"]);
    expect(await valkey("CONFIG", "GET", "maxmemory-policy")).toContain("noeviction");
  });

  test("the app's Postgres role is no superuser, and the superuser has no way in over the network", async () => {
    const psql = (url) =>
      run("docker", ["exec", `${NAME}-postgres`, "psql", "-wAtc", "show is_superuser", url]);
    expect((await psql(envOf(await one("app")).DATABASE_URL)).stdout).toBe("off\n");
    expect((await psql("postgres://postgres@postgres/app")).output).toContain("no pg_hba.conf entry");
  });
});

test("server-sent events stream through the edge", async () => {
  const [response] = await once(
    get({ host: HOST, port: PORT, path: "/api/events", localAddress: newClient() }),
    "response",
  );
  for (const tick of [/"tick":\d/, /"tick":\d/]) expect(String(await once(response, "data"))).toMatch(tick);
  response.destroy();
});

test("counters, sessions, a queue, users and uploads outlive a restart and a replacement of the stores and the app", async () => {
  const cookie = cookiesOf(await signUp("kept@example.com"));
  const whoami = async () => (await visit("/api/whoami", { headers: { cookie } })).json().user?.email;
  expect(await whoami()).toBe("kept@example.com");
  // Spends the account's 10 attempts in 15 minutes, with the sign-up.
  for (let attempt = 0; attempt < 10; attempt++) await signIn("kept@example.com", newClient());
  expect((await signUp("unspent@example.com")).status).toBe(200);
  const upload = await uploadAs(cookie, "outlives a release");
  const { VALKEY_URL } = envOf(await one("app"));
  await must("docker", ["exec", "-i", `${NAME}-valkey`, "valkey-cli", "-u", VALKEY_URL], {
    input: "MULTI\nRPUSH queue one\nRPUSH queue two\nEXEC\n",
  });
  const sessions = async () => (await valkey("KEYS", "better-auth:session:*")).split("\n").sort();
  const sessionsBefore = await sessions();
  expect(sessionsBefore[0]).toContain("session");

  const expectAllKept = async () => {
    expect(await vi.waitFor(() => valkey("LRANGE", "queue", "0", "-1"), 20_000)).toBe("one\ntwo");
    expect(await sessions()).toEqual(expect.arrayContaining(sessionsBefore));
    // A new process, so that the refusal cannot come from its memory.
    await restartApp();
    expect(await whoami()).toBe("kept@example.com");
    expect((await visit(upload, { headers: { cookie } })).text).toBe("outlives a release");
    expect((await signIn("kept@example.com", newClient())).status).toBe(429);
    expect((await signIn("unspent@example.com", newClient())).status).toBe(200);
  };
  await docker("restart", `${NAME}-valkey`, `${NAME}-postgres`);
  await expectAllKept();

  const before = [await one("valkey"), await one("postgres")];
  const replace = [
    "-replace=docker_container.valkey",
    "-replace=docker_container.postgres",
    "-replace=docker_container.app[0]",
  ];
  printed.push(succeeded(await project.terraform("dev", "apply", "-auto-approve", ...replace)));
  expect((await one("valkey")).Id).not.toBe(before[0].Id);
  expect((await one("postgres")).Id).not.toBe(before[1].Id);
  await expectAllKept();
});

test("an upload outlives the schedule's sweep, and comes back with a restore", async () => {
  const upload = await uploadAs(cookiesOf(await signUp("files@example.com")), "comes back");
  expect(succeeded(await project.firsthop("run", "dev", "sweep"))).toContain("names them: 0");
  succeeded(await project.firsthop("backup", "dev", "backup", "--only", "uploads"));
  await docker("exec", (await one("app")).Id, "rm", upload);
  succeeded(await project.firsthop("restore", "dev", "backup", "--yes"));
  const cookie = cookiesOf(await signIn("files@example.com", newClient()));
  expect((await visit(upload, { headers: { cookie } })).text).toBe("comes back");
});

test("with allowDataLoss: false, dev's data is guarded too", async () => {
  project.write(
    "guarded.mjs",
    `import { environments } from "${REPO}/stacks/environments.ts";
import { synthesize } from "${REPO}/stacks/index.ts";
synthesize({ dev: { ...environments.dev, allowDataLoss: false } });`,
  );
  succeeded(await project.run("node", ["guarded.mjs"]));
  const { output } = await project.terraform("dev", "plan", "-destroy", "-refresh=false");
  succeeded(await project.synth());
  expect(output).toContain("Instance cannot be destroyed");
});

test("a destroy is clean, and no secret was ever synthesized, printed or on a command line", async () => {
  const all = await containers(NAME);
  const env = envOf(await one("app"));
  const secrets = [
    ...[env.DATABASE_URL, env.VALKEY_URL].map((url) => new URL(url).password),
    ...["RATE_LIMIT_SECRET", "BETTER_AUTH_SECRET", "EDGE_SECRET"].map((name) => env[name]),
  ];
  expect(new Set(secrets.filter((secret) => secret.length >= 32)).size).toBe(5);
  expect(JSON.stringify(all)).toContain(secrets[0]);

  const places = {
    synthesized: readdirSync(project.path("cdktf.out"), { recursive: true })
      .filter((path) => path.endsWith(".json"))
      .map((path) => project.read(`cdktf.out/${path}`)),
    commandLines: await Promise.all(all.map(({ Id }) => docker("top", Id, "-o", "pid,args", "-ww"))),
    settings: all.map(({ Path, Args, Config }) =>
      JSON.stringify([Path, Args, Config.Labels, Config.Healthcheck]),
    ),
    logs: await Promise.all(all.map(async ({ Id }) => (await run("docker", ["logs", Id])).output)),
    printed: [...printed, succeeded(await project.tryDestroy("dev"))],
  };
  for (const [place, texts] of Object.entries(places)) {
    expect(texts.join(""), place).not.toBe("");
    expect(
      secrets.filter((secret) => texts.join("").includes(secret)),
      place,
    ).toEqual([]);
  }
  expect(await everything(NAME)).toEqual([]);
});
