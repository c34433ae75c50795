import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { encodeRateLimits } from "../../../middleware/settings/encoding.ts";
import { EDGE_SECRET, startExample } from "../../apps/example.ts";
import { newEmail, PASSWORD, Visitor } from "../../auth/visitor.ts";
import { must, REPO } from "../../support/run.ts";
import { getRequest, openConnection } from "../support/connection.ts";
import { PEERS } from "../support/peers.ts";
import { interleave, median, pick, quantile, ratios, spread } from "../support/samples.ts";
import { commandCount, describeValkey, nthAddress } from "../support/valkey.ts";

const NONE = "no limiter";
/** Any wait for I/O makes Node serve a turn's requests together, which by itself is faster. */
const CONTROLS = [NONE, "no limiter, in bursts"];
const [CONNECTIONS, USERS, ADDRESSES] = [64, 16, 5000];
const ROUND_MS = 400;
const ROUNDS = { rounds: 9, warmUps: 1 };
/** By count, so that every process has had the same chance to compile its hot paths. */
const WARM_UP_REQUESTS = 4000;
/** Exact, and out of any one caller's reach. */
const RULE = { limit: 1000, seconds: 1 };

/** Builds a copy of the example that differs in one import. */
async function buildExample(folder) {
  const source = join(folder, "example/src");
  cpSync(`${REPO}/example`, join(folder, "example"), { recursive: true });
  cpSync(`${REPO}/package.json`, join(folder, "package.json"));
  cpSync(`${REPO}/dist/middleware`, join(folder, "dist/middleware"), { recursive: true });
  symlinkSync(`${REPO}/node_modules`, join(folder, "node_modules"));
  for (const file of ["example-limiters.ts", "peers.ts"]) {
    cpSync(`${import.meta.dirname}/../support/${file}`, join(source, file));
  }
  const start = readFileSync(join(source, "start.ts"), "utf8");
  if (!start.includes('"firsthop/start"')) throw new Error("The example no longer imports firsthop/start.");
  writeFileSync(join(source, "start.ts"), start.replace('"firsthop/start"', '"./example-limiters.ts"'));
  await must("vite", ["build", "example"], { cwd: folder });
  return join(folder, "example/dist");
}

async function startApps(example) {
  const rule = { limit: RULE.limit, window: `${RULE.seconds}s` };
  const env = {
    RATE_LIMITS: encodeRateLimits({ writeIp: rule, writeUser: rule }),
    PEER_RULE: JSON.stringify(RULE),
  };
  const apps = {};
  for (const name of [...CONTROLS, "firsthop", ...Object.keys(PEERS)]) {
    apps[name] = await example.startApp({ ...env, LIMITER: name });
  }
  return apps;
}

async function signUp(app) {
  const visitor = new Visitor(app);
  await visitor.post("/api/auth/sign-up/email", { name: "Ann", email: newEmail(), password: PASSWORD });
  return visitor.headers().get("cookie");
}

function whoami(n, headers) {
  return getRequest("127.0.0.1", "/api/whoami", {
    "x-firsthop-edge": EDGE_SECRET,
    "x-real-ip": nthAddress(n),
    ...headers,
  });
}

/** Linux counts in hundredths of a second. */
function cpuMicros({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15);
  return (Number(user) + Number(system)) * 10_000;
}

async function runRound(valkey, app, { requests, expected }, goesOn = (_sent, ms) => ms < ROUND_MS) {
  const address = { host: "127.0.0.1", port: new URL(app.origin).port };
  const connections = await Promise.all(Array.from({ length: CONNECTIONS }, () => openConnection(address)));
  // The server accepts connections one turn at a time, which is not what is measured.
  await Promise.all(connections.map(({ send }, n) => send(requests[n % requests.length])));
  // Of the programs measured here, only the session look-up uses GET.
  const lookUpsBefore = await commandCount(valkey, /^get$/);
  const [started, cpuBefore] = [performance.now(), cpuMicros(app)];
  let sent = 0;
  await Promise.all(
    connections.map(async ({ send, close }) => {
      while (goesOn(sent, performance.now() - started)) {
        const { status, text } = await send(requests[sent++ % requests.length]);
        if (status !== 200 || !text.includes(expected)) throw new Error(`An unexpected answer:\n${text}`);
      }
      close();
    }),
  );
  const rate = (sent * 1000) / (performance.now() - started);
  const cpu = (cpuMicros(app) - cpuBefore) / sent;
  return { rate, cpu, lookUps: ((await commandCount(valkey, /^get$/)) - lookUpsBefore) / sent };
}

function judge(kind, rates) {
  const fastest = (names) => names.toSorted((a, b) => median(rates[b]) - median(rates[a]))[0];
  const peer = fastest(Object.keys(PEERS));
  const [share, lead] = [fastest(CONTROLS), peer].map((other) => ratios(rates.firsthop, rates[other]));
  if (quantile(share, 0.25) > 1)
    throw new Error(`${kind}: a limiter came out faster than none, so the controls are unfair.`);
  return [
    {
      measure: `${kind}, against no limiter`,
      result: spread(share, 2, "×"),
      target: "0.9×",
      met: median(share) >= 0.9,
    },
    {
      measure: `${kind}, against the best peer`,
      result: `${spread(lead, 2, "×")} ${peer}`,
      target: "ahead",
      met: median(lead) > 1,
    },
  ];
}

async function compare(example) {
  const apps = await startApps(example);
  const cookies = [];
  // In turn, so that no process has run more of Better Auth than the others.
  const all = Object.values(apps);
  while (cookies.length < USERS) cookies.push(await signUp(all[cookies.length % all.length]));
  const kinds = {
    Anonymous: { requests: Array.from({ length: ADDRESSES }, (_, n) => whoami(n)), expected: '"user":null' },
    "Signed in": { requests: cookies.map((cookie, n) => whoami(n, { cookie })), expected: '"name":"Ann"' },
  };
  const results = {};
  for (const [kind, load] of Object.entries(kinds)) {
    const isCold = (sent) => sent < WARM_UP_REQUESTS;
    await Promise.all(all.map((app) => runRound(example.valkey, app, load, isCold)));
    results[kind] = await interleave(apps, ROUNDS, (app) => runRound(example.valkey, app, load));
  }
  if (apps.firsthop.log.includes("store-down")) {
    throw new Error(
      "A stall passed for an outage, so some requests never reached Valkey. Run this on a quieter machine.",
    );
  }
  const rates = Object.entries(results).map(([kind, each]) => [kind, pick(each, "rate")]);
  const lookUps = pick(results["Signed in"], "lookUps");
  const [ours, bare] = [lookUps.firsthop, lookUps[NONE]].map(median);
  return {
    software: await describeValkey(example.valkey),
    targets: [
      ...rates.flatMap(([kind, each]) => judge(kind, each)),
      {
        measure: "Session look-ups a signed-in request",
        result: `${ours.toFixed(2)}, against ${bare.toFixed(2)} with no limiter`,
        target: "no second look-up",
        met: ours > 0 && ours <= bare,
      },
    ],
    tables: [
      [
        ["", ...Object.keys(kinds).flatMap((kind) => [`${kind}, requests a second`, "App's CPU µs each"])],
        ...Object.keys(apps).map((name) => [
          name,
          ...Object.values(results).flatMap((each) =>
            ["rate", "cpu"].map((field) => spread(pick(each, field)[name], 0)),
          ),
        ]),
      ],
    ],
  };
}

export async function measure() {
  const folder = mkdtempSync(join(tmpdir(), "firsthop-bench-"));
  let example;
  try {
    example = await startExample(await buildExample(folder));
    return await compare(example);
  } finally {
    await example?.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
