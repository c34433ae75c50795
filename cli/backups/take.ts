import { FILES, MANIFEST_VERSION } from "../../stacks/backups/format.ts";
import type { Host } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";
import { copyCertificates } from "./certificates.ts";
import { writeBackup } from "./folder.ts";
import { holderOf } from "./holders.ts";
import type { Manifest, Only } from "./manifest.ts";
import { copyPostgres } from "./postgres.ts";
import { refuseHalfRestored } from "./restore/records.ts";
import { backupScope } from "./scope.ts";
import { copyValkey } from "./valkey.ts";
import { copyVolumes, unnamedVolumes } from "./volumes/copy.ts";
import { checkDeployed } from "./volumes/helpers.ts";

const COPY = { valkey: copyValkey, certificates: copyCertificates };

export async function takeBackup(
  host: Host,
  folder: string,
  only?: Only,
): Promise<{ manifest: Manifest; notes: string[] }> {
  const { parts, volumes, notes } = backupScope(host.environment, only);
  const manifest = await writeBackup(folder, (saveAs) =>
    withLock(host.runtime.docker, host, "backup", async (lock) => {
      await refuseHalfRestored(host.runtime.docker, host);
      const holders = await Promise.all(
        parts.map(async (part) => [part, await holderOf(host, part)] as const),
      );
      await checkDeployed(host, volumes);
      if (!only) notes.push(...(await unnamedVolumes(host)));
      const takenAt = new Date().toISOString();
      const entries = [];
      for (const [part, holder] of holders) {
        const entry =
          part === "postgres"
            ? await copyPostgres(host, lock, saveAs)
            : await COPY[part](lock.tether(holder), saveAs(FILES[part]));
        if (entry) entries.push([part, entry]);
        else notes.push("No certificate has been issued yet.");
      }
      if (entries.length + volumes.length === 0)
        throw new Failure(
          `There is nothing to back up. ${notes.join(" ") || `${host.environment.id} keeps no data and no ACME certificates on its host.`}`,
        );
      return {
        version: MANIFEST_VERSION,
        environment: host.environment.id,
        takenAt,
        parts: Object.fromEntries(entries),
        // Last, so that the files that a row names are in the copy.
        volumes: await copyVolumes(host, lock, volumes, saveAs),
      };
    }),
  );
  return { manifest, notes };
}
