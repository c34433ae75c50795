/** Finds the scheduled backups, on the host and in the repository. */
import type { Host } from "../../host/host.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import type { OutputOptions } from "../../terminal/report.ts";
import { type Choice, choose, mergePlaces } from "./choose.ts";
import type { PlacedBackup, Repository } from "./open.ts";

export type Choosing = OutputOptions & {
  readonly of?: string;
  readonly before?: string;
  readonly onHost?: boolean;
};

/** Newest first, from both places. */
export async function listAll(repository: Repository, { onHost }: Choosing): Promise<PlacedBackup[]> {
  const [local = [], remote = []] = await Promise.all([
    repository.list("host"),
    onHost ? [] : listRemote(repository),
  ]);
  return mergePlaces(local, remote);
}

export async function listRemote(repository: Repository): Promise<PlacedBackup[] | undefined> {
  if (!repository.hasRemote) return undefined;
  return repository.list("repository").catch((error) => {
    throw new Failure(`${reasonOf(error)}\n--on-host uses the backups that the host itself keeps.`);
  });
}

export async function pick(
  { environment }: Host,
  repository: Repository,
  all: readonly PlacedBackup[],
  choice: Choice,
) {
  const backup = choose(all, environment.name, choice);
  return { backup, manifest: await repository.manifestOf(backup) };
}
