import { BACKUP_PASSWORD, type Backups } from "../../stacks/backups/settings.ts";
import { backupSecretNames } from "../../stacks/secrets/names.ts";
import type { Host } from "../host/host.ts";
import type { Check } from "../setup/doctor/check.ts";
import { describedAccess, withRepository } from "./repository/open.ts";

const name = "Backups";
const SOUND_LENGTH = 20;

/** From the host, with this machine's secrets: those that the next deploy gives the backups. */
export async function checkRepository(
  host: Host,
  backups: Backups,
  secret: (name: string) => string,
): Promise<Check> {
  const { environment } = host;
  const lacking = backupSecretNames(environment).filter((each) => !secret(each));
  if (lacking.length > 0)
    return {
      name,
      status: "warning",
      detail: `The repository was not tried, as it needs ${lacking.join(", ")}.`,
    };

  const access = await describedAccess(host, backups, secret);
  const { all, canDelete } = await withRepository(host, access, {}, async (repository) => ({
    all: await repository.list("repository"),
    canDelete: JSON.parse(await repository.run("probe-deletion")) as boolean | null,
  }));
  const deletion =
    canDelete === null
      ? `Whether the host can delete backups cannot be told ${all ? "while another restic is using the repository" : "before the first one"}.`
      : canDelete
        ? "The host can delete backups, and so can whoever gets root on it. An append-only key prevents that (docs/backups.md)."
        : `The host cannot delete backups. Remove old ones with "firsthop prune ${environment.id}" and a key that can.`;
  const own = all?.filter(({ of }) => of === environment.name) ?? [];
  const holds = own[0]
    ? `${own.length} of ${environment.name}, the newest from ${own[0].startedAt}`
    : `none of ${environment.name} yet`;
  const detail = all ? `opens, and has ${holds}` : "answers, and the first backup makes the repository";
  const isWeak = secret(BACKUP_PASSWORD).length < SOUND_LENGTH;
  const advice = `\n${BACKUP_PASSWORD} is under ${SOUND_LENGTH} characters, so whoever gets the bucket may guess it. Make one with: openssl rand -hex 32`;
  return {
    name,
    status: isWeak ? "warning" : "ok",
    detail: `${backups.repository} ${detail}\n${deletion}${isWeak ? advice : ""}`,
  };
}
