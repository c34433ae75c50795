/** A backup on the operator's machine: one file for each part and volume, and a manifest that is written last. */

import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { chmod, type FileHandle, mkdir, open, readdir, readFile, rm, rmdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { type Digest, FILES, MANIFEST_FILE, volumeTree } from "../../agent/backups/format.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { filesOf, isVolumeFile, type Manifest, parseManifest, titleOf } from "./manifest.ts";
import { progress } from "./progress.ts";

/** The next bytes of one of a backup's files. An empty piece begins the file, or begins it again. */
export interface Piece {
  readonly file: string;
  readonly bytes: Uint8Array;
}

/** Leaves a whole backup in a new or empty folder, or nothing. `receive` saves each piece, and the manifest's last. */
export async function writeBackup(
  folder: string,
  receive: (save: (piece: Piece) => Promise<void>) => Promise<void>,
): Promise<Manifest> {
  const written = new Set<string>();
  let current: { handle: FileHandle; shown: ReturnType<typeof progress> } | undefined;
  const finishFile = async () => {
    const { handle, shown } = current ?? {};
    current = undefined;
    await handle?.sync().finally(() => handle.close());
    shown?.end();
  };
  const save = async ({ file, bytes }: Piece) => {
    if (bytes.length === 0) {
      await finishFile();
      // The name comes from the host.
      const path = join(folder, basename(file));
      current = {
        handle: await open(path, written.has(path) ? "w" : "wx", 0o600),
        shown: progress(`Saving ${file}`),
      };
      written.add(path);
    }
    await current?.handle.appendFile(bytes);
    current?.shown.add(bytes.length);
  };
  let isNew = false;
  try {
    isNew = (await mkdir(folder, { recursive: true, mode: 0o700 })) !== undefined;
    if ((await readdir(folder)).length > 0)
      throw new Failure(`${folder} is not empty, and a backup overwrites nothing. Name a new folder.`);
    await chmod(folder, 0o700);
    await receive(save).finally(finishFile);
    const directory = await open(folder);
    await directory.sync().finally(() => directory.close());
    const { manifest, faults } = await checkBackup(folder);
    if (manifest) return manifest;
    throw new Failure(
      `The backup did not arrive as it was sent: ${faults.join("; ")}. Check the connection, and run the command again.`,
    );
  } catch (error) {
    await Promise.all([...written].map((path) => rm(path, { force: true })));
    if (isNew) await rmdir(folder).catch(() => {});
    if (error instanceof Failure) throw error;
    throw new Failure(
      `The backup to ${folder} failed (${reasonOf(error)}). Check the connection, the folder and its free space.`,
    );
  }
}

/** Reads every byte. The manifest comes back only if all is as it says. */
export async function checkBackup(folder: string): Promise<{ manifest?: Manifest; faults: string[] }> {
  if (!existsSync(folder)) throw new Failure(`${folder} does not exist. Name a folder that backup made.`);
  const manifest = await readFile(join(folder, MANIFEST_FILE), "utf8").then(
    parseManifest,
    unreadable(MANIFEST_FILE),
  );
  if (typeof manifest === "string") return { faults: [manifest] };

  const faults: string[] = [];
  const files = new Map<string, Digest | undefined>([
    ...[...Object.values(FILES), ...(await readdir(folder)).filter(isVolumeFile)].map(
      (file) => [file, undefined] as const,
    ),
    ...filesOf(manifest),
  ]);
  for (const [file, expected] of files) {
    if (expected) {
      const fault = await compare(folder, file, expected).catch(unreadable(file));
      if (fault) faults.push(fault);
    } else if (existsSync(join(folder, file))) faults.push(`${file} is not in the manifest`);
  }
  // A folder that restic restored from the repository has these too.
  for (const [setting, { tree }] of Object.entries(manifest.volumes ?? {}))
    if (tree && !existsSync(join(folder, volumeTree(setting))))
      faults.push(`${volumeTree(setting)} is missing`);
  return faults.length > 0 ? { faults } : { manifest, faults };
}

async function compare(folder: string, file: string, expected: Digest): Promise<string | undefined> {
  const hash = createHash("sha256");
  let bytes = 0;
  for await (const chunk of readWithProgress(join(folder, file), `Checking ${file}`, expected)) {
    hash.update(chunk);
    bytes += chunk.length;
  }
  if (bytes !== expected.bytes) return `${file} has ${bytes} bytes, not ${expected.bytes}`;
  return hash.digest("hex") === expected.sha256 ? undefined : `${file} does not match its checksum`;
}

export async function* readWithProgress(
  path: string,
  label: string,
  { bytes }: Digest,
): AsyncGenerator<Buffer> {
  const shown = progress(label, bytes);
  for await (const chunk of createReadStream(path)) {
    shown.add(chunk.length);
    yield chunk;
  }
  shown.end();
}

function unreadable(file: string) {
  return ({ code }: NodeJS.ErrnoException) =>
    `${file} ${code === "ENOENT" ? "is missing" : `cannot be read (${code})`}`;
}

export const damaged = (folder: string, faults: string[]) =>
  `${folder} is not a whole backup: ${faults.join("; ")}.`;

/** `restore --check`, which needs no engine. */
export async function checkFolder(folder: string, options: OutputOptions): Promise<void> {
  const { manifest, faults } = await checkBackup(folder);
  report(options, {
    data: { folder, ...manifest, faults },
    text: manifest ? `The ${titleOf(manifest)} is whole.` : damaged(folder, faults),
    found: !manifest,
  });
}
