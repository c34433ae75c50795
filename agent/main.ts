/** The program that runs on the host. The stack starts `serve`; the rest are for its own workers and for the commands. */

import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { backupsIn } from "./backups/catalog.ts";
import { exportBackup } from "./backups/export.ts";
import { addKey, removeKey } from "./backups/keys.ts";
import { LOCAL, trimLocal } from "./backups/local.ts";
import { openRemote, probeDeletion } from "./backups/remote.ts";
import { backUp } from "./backups/run.ts";
import { inspectVolume, unpack } from "./backups/unpack.ts";
import { type Contents, readConfig } from "./config.ts";
import { ask, serve } from "./server.ts";
import { type Fetch, fetchBase, fetchLog, listPieces } from "./wal/fetch.ts";

const print = (value: unknown) => console.log(JSON.stringify(value));

/** `place` is "host" or "repository". */
const open = async (place?: string) => (place === "host" ? LOCAL : (await openRemote()).restic);

/** A worker ends its programs when it is told to stop, so that restic removes its lock. */
function untilStopped(): AbortSignal {
  const stop = new AbortController();
  process.on("SIGTERM", () => stop.abort(new Error("It was stopped.")));
  return stop.signal;
}

const COMMANDS: Record<string, (...args: string[]) => unknown> = {
  serve,
  ask: (...words) => ask(words),

  async "back-up"(...flags) {
    const outcome = await backUp(readConfig(), flags.includes("--start-over"), untilStopped());
    process.send?.(outcome, () => process.disconnect());
  },
  trim: () => trimLocal(untilStopped()).finally(() => process.disconnect()),

  export: () => exportBackup(readConfig<Contents>()),
  /** Prints null if there is no repository yet. */
  async list(place) {
    const listing = place === "host" ? await LOCAL.list() : (await openRemote()).listing;
    print(listing ? backupsIn(listing.snapshots) : null);
  },
  async dump(place, snapshot = "", file = "") {
    await pipeline((await open(place)).output(["dump", "--no-lock", snapshot, `/${file}`]), process.stdout);
  },
  /** Without a folder to restore to, it only reads. */
  async "restore-tree"(place, snapshot = "", tree = "", folder = "") {
    const restic = await open(place);
    const source = `${snapshot}:/${tree}`;
    if (folder)
      await restic.run(["restore", "--no-lock", "--include-xattr=user.*", source, "--target", folder]);
    else for await (const _ of restic.output(["dump", "--no-lock", source, "/"]));
  },
  "list-wal": async (place = "", name = "") => print(await listPieces(place, name)),
  /** These two read a `Fetch` from their input. */
  "fetch-base": async () => fetchBase((await json(process.stdin)) as Fetch),
  "fetch-log": async () => fetchLog((await json(process.stdin)) as Fetch),
  "probe-deletion": async () => print(await probeDeletion()),
  "add-key": async () => print(await addKey()),
  "remove-key": async (id = "") => print(await removeKey(id, readConfig().name)),
  unpack: (folder = "", busybox = "") => unpack(process.stdin, folder, busybox),
  "inspect-volume": (folder = "") => print(inspectVolume(folder)),
};

const [name = "", ...args] = process.argv.slice(2);
try {
  const command = COMMANDS[name];
  if (!command) throw new Error(`The agent has no command "${name}".`);
  await command(...args);
} catch (error) {
  process.stderr.write(`${(error as Error).message}\n`, () => process.exit(1));
}
