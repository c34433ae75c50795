/** Brings a scheduled backup to this machine, where it is a folder like any other backup. */
import { rmSync } from "node:fs";
import { mkdir, statfs } from "node:fs/promises";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import { PRIVATE_DIRECTORY } from "../../../stacks/secrets/files.ts";
import { Failure } from "../../terminal/failure.ts";
import { size } from "../../terminal/text.ts";
import { writeBackup } from "../folder.ts";
import type { Digest, Manifest } from "../manifest.ts";
import { download } from "../transfer.ts";
import type { StoredBackup } from "./catalog.ts";
import { checkSum, type Repository } from "./open.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** The folder holds data that is not encrypted, so it goes however this ends. The next call removes a killed one's. */
export async function withDownloadFolder<T>(
  root: string,
  id: string,
  act: (folder: string) => Promise<T>,
): Promise<T> {
  const folder = join(root, PRIVATE_DIRECTORY, `download-${id}`);
  const remove = () => rmSync(folder, { recursive: true, force: true });
  const quit = (signal: (typeof SIGNALS)[number]) => process.exit(128 + constants.signals[signal]);
  remove();
  process.on("exit", remove);
  for (const signal of SIGNALS) process.on(signal, quit);
  try {
    return await act(folder);
  } finally {
    remove();
    process.off("exit", remove);
    for (const signal of SIGNALS) process.off(signal, quit);
  }
}

export async function fetchBackup(
  repository: Repository,
  { backup, manifest }: { backup: StoredBackup; manifest: Manifest },
  files: readonly [string, Digest][],
  folder: string,
): Promise<void> {
  await mkdir(dirname(folder), { recursive: true, mode: 0o700 });
  const { bavail, bsize } = await statfs(dirname(folder));
  const needed = files.reduce((sum, [, { bytes }]) => sum + bytes, 0);
  if (needed > bavail * bsize)
    throw new Failure(
      `The backup takes ${size(needed)} in ${dirname(folder)}, and ${size(bavail * bsize)} is free. Free some space, or restore a part at a time with --only.`,
    );
  await writeBackup(folder, async (saveAs) => {
    for (const [file, expected] of files) {
      const { sha256 } = await download(repository.helper, repository.printing(backup, file), saveAs(file));
      checkSum(file, sha256, expected);
    }
    return manifest;
  });
}
