import { fileVolumesOf } from "../components/index.ts";
import type { Environment } from "../description/environment.ts";

/** What a lost host would cost an environment whose backups are all on it. */
export function lostHostWarnings(environment: Environment): string[] {
  const { id, backups, postgres, valkey } = environment;
  if (!backups || backups.repository) return [];
  const kept = [
    ...(typeof postgres === "object" ? ["the database"] : []),
    ...(typeof valkey === "object" ? ["Valkey's queues and keys"] : []),
    ...fileVolumesOf(environment).flatMap(({ backup, setting }) => (backup ? [setting] : [])),
  ];
  const list = new Intl.ListFormat("en-GB").format(kept);
  return [
    `The backups of ${id} are on its host alone, so a lost host would take ${list} with it. Set backups.repository to copy them to a bucket (docs/backups.md).`,
  ];
}
