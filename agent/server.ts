/** The agent at rest: it keeps the backups' schedule and the write-ahead log, runs the checks, and answers the metrics' scraper and the commands. */

import { once } from "node:events";
import { rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import type { Deliveries } from "./alerts/notifier.ts";
import { backupMetrics, type Report } from "./backups/report.ts";
import { BackupScheduler } from "./backups/scheduler.ts";
import { STATE } from "./backups/state.ts";
import { now } from "./clock.ts";
import { CONFIG_VARIABLE, METRICS_PORT, readConfig } from "./config.ts";
import { HEALTH_VARIABLE } from "./health/config.ts";
import type { AgentFacts } from "./health/facts.ts";
import { Monitor } from "./health/monitor.ts";
import { WalArchiver } from "./wal/archiver.ts";

const SOCKET = "/tmp/agent.sock";

/** The last line of every answer to a command. */
export interface Answer {
  /** The host's clock, in seconds. */
  readonly now: number;
  /** Absent where the agent takes no backups. */
  readonly report?: Report | undefined;
  readonly facts?: AgentFacts;
  readonly deliveries?: Deliveries;
}

export function serve(): void {
  // If the host runs out of memory, the kernel is to kill a backup before the app or a store. Programs inherit this.
  writeFile("/proc/self/oom_score_adj", "750").catch(() => {});
  const config = readConfig();
  const backups = process.env[CONFIG_VARIABLE] ? new BackupScheduler(config) : undefined;
  const wal = config.wal && new WalArchiver(config, config.wal);
  if (backups && !wal) rmSync(STATE.wal, { recursive: true, force: true });
  const report = () => backups && { ...backups.report, wal: wal?.report };
  const monitor = new Monitor(JSON.parse(process.env[HEALTH_VARIABLE] ?? ""), report);
  process.on("SIGTERM", async () => {
    await Promise.all([backups?.stop(), wal?.stop()]);
    process.exit();
  });

  createServer((_, response) => {
    const metrics = monitor.metrics + (backups ? backupMetrics(backups.report) : "");
    response.setHeader("Content-Type", "text/plain; version=0.0.4").end(metrics);
  }).listen(METRICS_PORT);

  async function act([verb, ...words]: string[], onLine: (line: string) => void): Promise<Partial<Answer>> {
    // A backup goes on if whoever asked for it goes away.
    if (verb === "back-up") await backups?.backUp(words, onLine);
    if (verb === "back-up" && !backups?.report.failure) await wal?.upload();
    if (verb === "flush-wal") await wal?.flush();
    if (verb === "announce") monitor.notifier.announce(words[0] ?? "", words.slice(1));
    if (verb === "test-alerts") return { deliveries: await monitor.notifier.test() };
    return verb === "facts" ? { facts: await monitor.facts().catch(() => undefined) } : {};
  }

  rmSync(SOCKET, { force: true });
  createServer(async (incoming, response) => {
    const write = (message: object) => response.write(`${JSON.stringify(message)}\n`);
    const result = await act(JSON.parse(await text(incoming)), (line) => write({ line }));
    write({ ...result, report: report(), now: now() } satisfies Answer);
    response.end();
  }).listen(SOCKET);
}

/** Passes a request to the agent in this container. Prints JSON lines: any of a run's output, then the answer. */
export async function ask(words: readonly string[]): Promise<void> {
  const [response] = await once(
    request({ socketPath: SOCKET, method: "POST" }).end(JSON.stringify(words)),
    "response",
  );
  for await (const chunk of response) process.stdout.write(chunk);
}
