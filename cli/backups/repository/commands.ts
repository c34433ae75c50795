/** Lists and checks the scheduled backups. */

import { size } from "../../../agent/text.ts";
import { openHost } from "../../host/host.ts";
import { withLock } from "../../host/lock/lock.ts";
import { reasonOf } from "../../terminal/failure.ts";
import { report } from "../../terminal/report.ts";
import { printable, table } from "../../terminal/text.ts";
import { filesOf, titleOf } from "../manifest.ts";
import { backupsOf, parseChoice } from "./choose.ts";
import { type Choosing, listAll, pick } from "./listing.ts";
import { deployedAccess, type PlacedBackup, withRepository } from "./open.ts";

export async function list(id: string, options: Choosing): Promise<void> {
  const host = await openHost(id);
  const all = await withRepository(host, await deployedAccess(host), {}, (repository) =>
    listAll(repository, options),
  );
  const own = backupsOf(all, parseChoice(options).of ?? host.environment.name);
  const row = ({ startedAt, endedAt, bytes, series, place }: PlacedBackup) => [
    startedAt,
    endedAt,
    size(bytes),
    series,
    place,
  ];
  report(options, {
    data: { environment: id, backups: typeof own === "string" ? [] : own },
    text:
      typeof own === "string"
        ? printable(own)
        : table([["STARTED", "ENDED", "SIZE", "SERIES", "READ FROM"], ...own.map(row)]),
  });
}

export async function checkStored(id: string, options: Choosing): Promise<void> {
  const [choice, host] = [parseChoice(options), await openHost(id)];
  const access = await deployedAccess(host);
  await withLock(host.runtime.docker, host, "download", (lock) =>
    withRepository(host, access, { lockId: lock.id }, async (repository) => {
      const { backup, manifest } = await pick(host, repository, await listAll(repository, options), choice);
      const faults: string[] = [];
      const check = async (name: string, read: () => Promise<void>) => {
        console.error(`Checking ${name}`);
        await read().catch((error) => faults.push(reasonOf(error)));
      };
      for (const [file, digest] of filesOf(manifest))
        await check(file, () => repository.copy(backup, file, digest));
      for (const [setting, { tree }] of Object.entries(manifest.volumes ?? {}))
        if (tree) await check(setting, () => repository.restoreTree(backup, setting));
      const verdict = `The ${titleOf(manifest)} is ${faults.length > 0 ? "not " : ""}whole.`;
      report(options, {
        data: { ...manifest, faults },
        text: [verdict, ...faults].join("\n"),
        found: faults.length > 0,
      });
    }),
  );
}
