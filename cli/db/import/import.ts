/** `firsthop db import`: a restore whose one part is a database from elsewhere. */

import { text } from "node:stream/consumers";
import { MANIFEST_VERSION } from "../../../agent/backups/format.ts";
import { asLines, keptNote } from "../../backups/restore/command.ts";
import type { Source } from "../../backups/restore/job.ts";
import { restore } from "../../backups/restore/restore.ts";
import { openHostQuietly } from "../../host/host.ts";
import { confirm } from "../../terminal/confirm.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { type DumpFile, download, openFile } from "./file.ts";
import { loadImport } from "./load.ts";
import { parseUrl, type Remote, remoteOf } from "./remote.ts";
import { counted } from "./selection.ts";

interface ImportOptions extends OutputOptions {
  readonly yes?: boolean;
}

export async function importDatabase(id: string, given: string, options: ImportOptions): Promise<void> {
  // This replaces the command line that `ps` shows, where a URL has its password.
  process.title = "firsthop db import";
  const place = given === "-" ? await readUrl(options) : given.includes("://") ? parseUrl(given) : given;
  const host = await openHostQuietly(id);
  if (typeof host.environment.postgres !== "object")
    throw new Failure(
      `${id} has no Postgres of its own to import into. Set postgres: {} in its description, and deploy.`,
    );
  const origin = await openOrigin(place);
  await confirm(
    `This stops the app and replaces the database of ${id} with ${origin.name}. What it replaces is kept for a week. Go on?`,
    options,
  );
  const { loaded, problems } = await restore(host, sourceOf(id, origin), {
    scope: { parts: ["postgres"], volumes: [], notes: [] },
    emptyTables: [],
    dropKeys: [],
    withJobs: true,
  });
  const { found: { tables = 0, rows = 0 } = {}, rowsByTable, notes = [] } = loaded[0] ?? {};
  const lines = [
    `Imported ${counted(tables, "table")} with ${counted(rows, "row")} into ${id} from ${origin.name}.`,
    ...problems,
    ...notes,
    keptNote(id),
  ];
  report(options, {
    data: { environment: id, source: origin.name, tables, rows, rowsByTable, notes, problems },
    text: asLines(lines),
    found: problems.length > 0,
  });
}

async function readUrl({ yes }: ImportOptions): Promise<URL> {
  if (!yes) throw new Failure("With the URL on stdin, no answer can be read there. Pass --yes.");
  if (process.stdin.isTTY) console.error("Paste the URL, then press Enter and Ctrl-D.");
  return parseUrl((await text(process.stdin)).trim());
}

async function openOrigin(place: string | URL): Promise<DumpFile | Remote> {
  if (typeof place === "string") return openFile(place);
  return place.protocol === "https:" ? download(place) : remoteOf(place, process.env.PGPASSWORD);
}

/** Of the manifest, a restore reads only the size here, to see that the host has room. */
function sourceOf(environment: string, origin: DumpFile | Remote): Source {
  const postgres = { bytes: "bytes" in origin ? origin.bytes : 0, sha256: "", major: 0, roles: [] };
  return {
    manifest: {
      version: MANIFEST_VERSION,
      environment,
      takenAt: new Date().toISOString(),
      parts: { postgres },
    },
    title: `import of ${origin.name}`,
    volumesFrom: [],
    feed: (file) => Promise.reject(new Error(`An import has no file ${file}.`)),
    makeAppDatabase: (job, server, major) => loadImport(job, server, major, origin),
  };
}
