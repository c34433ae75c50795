/** What keeping the write-ahead log costs Postgres, and whether an upload gets dearer as the repository fills. */
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Restic } from "../../../agent/backups/restic.ts";
import { unwantedPieces } from "../../../agent/wal/pieces.ts";
import { RemotePieces } from "../../../agent/wal/remote.ts";
import { poll } from "../../../cli/system/poll.ts";
import { asVariables, BUCKET_SECRETS, Bucket } from "../../support/bucket.ts";
import { docker } from "../../support/lab.ts";
import { Shop } from "../../support/shop.ts";
import { interleave, median, ratios, spread } from "../support/samples.ts";

const SECONDS = 40;
const UPLOADS_AN_HOUR = 120;

async function throughput(bucket) {
  const env = asVariables(BUCKET_SECRETS);
  const shops = {
    kept: new Shop("wal-kept", 8453, { env, backups: bucket.settings() }),
    off: new Shop("wal-off", 8455, { env, backups: bucket.settings({ pointInTime: false }) }),
  };
  const pgbench = (shop, ...args) => docker("exec", `${shop.name}-postgres`, "pgbench", ...args, "app");
  async function untilUploaded() {
    const now = Date.now();
    const isUploaded = await poll(180_000, async () => {
      await sleep(2000);
      const { inRepository } = (await shops.kept.report("status")).backups.pointInTime;
      return inRepository.length === 1 && Date.parse(inRepository[0].to) > now;
    });
    if (!isUploaded) throw new Error("The repository is behind, or its log has a gap.");
  }
  try {
    for (const shop of Object.values(shops)) {
      await shop.deploy();
      await pgbench(shop, "--initialize", "--scale=10", "--quiet");
    }
    await untilUploaded();
    const tps = await interleave(shops, { rounds: 3, warmUps: 0 }, async (shop, name) => {
      const output = await pgbench(shop, "--client=8", "--jobs=2", `--time=${SECONDS}`);
      if (name === "kept") await shop.must("backup", "--to-repository").then(untilUploaded);
      return Number(/tps = ([\d.]+)/.exec(output)[1]);
    });
    const kept = ratios(tps.kept, tps.off);
    return {
      measure: "pgbench's transactions a second with the log kept, against without",
      result: `${spread(kept, 2, "×")}: ${Math.round(median(tps.kept))} against ${Math.round(median(tps.off))}`,
      target: "at least 0.9×",
      met: median(kept) >= 0.9,
    };
  } finally {
    for (const shop of Object.values(shops)) await shop.remove();
  }
}

async function uploads(bucket) {
  const root = mkdtempSync(`${tmpdir()}/firsthop-wal-`);
  const address = `${bucket.repository}/day`;
  const env = { ...BUCKET_SECRETS, RESTIC_REPOSITORY: address, RESTIC_PASSWORD: "day", GOMAXPROCS: "1" };
  const remote = new RemotePieces(new Restic(address, ["--cache-dir", `${root}/cache`], env));
  let to = 0;
  /** An hour of chunks. It uploads after the first `count` and after the last, and returns the times that those took. */
  async function logAnHour(hour, count) {
    const [folder, times] = [`${root}/${hour}`, []];
    mkdirSync(folder);
    let earlier;
    for (let chunk = 1; chunk <= UPLOADS_AN_HOUR; chunk++) {
      writeFileSync(`${folder}/${++to}.zst`, randomBytes(50_000));
      if (chunk > count && chunk < UPLOADS_AN_HOUR) continue;
      const began = performance.now();
      earlier = await remote.upload(
        { id: String(hour), chain: 1, series: "bench", to, at: to },
        folder,
        earlier,
      );
      times.push(performance.now() - began);
    }
    return times;
  }
  try {
    await remote.restic.run(["init"]);
    const first = median((await logAnHour(0, 5)).slice(0, 5));
    for (let hour = 1; hour < 24; hour++) await logAnHour(hour, 0);
    await remote.remove(unwantedPieces(await remote.list(), 0), "1m");
    const last = median((await logAnHour(24, UPLOADS_AN_HOUR)).slice(-5));
    return {
      measure: "An upload into a repository with a day's log, against the first",
      result: `${(last / first).toFixed(2)}×: ${Math.round(last)} ms against ${Math.round(first)} ms`,
      target: "at most 2×",
      met: last / first <= 2,
    };
  } finally {
    rmSync(root, { recursive: true });
  }
}

export async function measure() {
  const bucket = new Bucket(9105);
  await bucket.start();
  try {
    return { targets: [await throughput(bucket), await uploads(bucket)] };
  } finally {
    await bucket.remove();
  }
}
