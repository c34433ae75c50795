/** An UNLOGGED table writes no log, so a replay leaves it empty. Its rows come from the last backup. */
import type Docker from "dockerode";
import { FILES } from "../../agent/backups/format.ts";
import { POSTGRES } from "../../postgres/config.ts";
import type { Source } from "../backups/restore/job.ts";
import { exec } from "../host/engine/exec.ts";
import { runSql } from "../host/psql.ts";

const DUMP_FILE = `${POSTGRES.volumeDirectory}/dump`;
const UNLOGGED = `SELECT coalesce(json_agg(json_build_array(nspname, relname, relkind = 'r') ORDER BY nspname, relname), '[]')
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE relpersistence = 'u' AND relkind IN ('r', 'S')`;

/** Returns a note on each such table of the app's database. */
export async function refillUnlogged(server: Docker.Container, backup?: Source): Promise<string[]> {
  const found: [schema: string, name: string, isTable: boolean][] = JSON.parse(
    await runSql(server, UNLOGGED, POSTGRES.database),
  );
  const hasDump = found.length > 0 && backup?.manifest.parts.postgres !== undefined;
  if (hasDump) await backup.feed(FILES.postgres, server, ["sh", "-c", 'cat >"$0"', DUMP_FILE]);
  const notes = [];
  for (const [schema, name, isTable] of found) {
    const command = [
      ...["pg_restore", "--data-only", "--disable-triggers", "--single-transaction", "--strict-names"],
      ...[`--dbname=${POSTGRES.database}`, `--schema=${schema}`, `--table=${name}`, DUMP_FILE],
    ];
    const isFilled = hasDump && (await exec(server, command, { timeoutMs: Infinity })).code === 0;
    const rows = isFilled ? `has its rows from the backup of ${backup.manifest.takenAt}` : "is empty";
    if (isTable) notes.push(`${schema}.${name} is UNLOGGED, so it ${rows}.`);
  }
  return notes;
}
