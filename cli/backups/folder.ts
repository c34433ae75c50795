/** A backup on the operator's machine: one file for each part and volume, and a manifest that is written last. */

import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { chmod, mkdir, open, readdir, readFile, rm, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { Writable } from "node:stream";
import { FILES, MANIFEST_FILE } from "../../stacks/backups/format.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { type Digest, filesOf, isVolumeFile, type Manifest, parseManifest, titleOf } from "./manifest.ts";
import { progress } from "./progress.ts";

/** Writes one file of the backup from whatever `fill` sends to the sink. A second call starts it again. */
export type Save = (fill: (sink: Writable) => Promise<unknown>) => Promise<Digest>;

/** Leaves a whole backup in a new or empty folder, or nothing. */
export async function writeBackup(
  folder: string,
  gather: (saveAs: (file: string) => Save) => Promise<Manifest>,
): Promise<Manifest> {
  const written: string[] = [];
  const saveAs =
    (file: string): Save =>
    (fill) =>
      saveFile(folder, file, written, fill);
  let isNew = false;
  try {
    isNew = (await mkdir(folder, { recursive: true, mode: 0o700 })) !== undefined;
    if ((await readdir(folder)).length > 0)
      throw new Failure(`${folder} is not empty, and a backup overwrites nothing. Name a new folder.`);
    await chmod(folder, 0o700);
    const manifest = await gather(saveAs);
    await saveAs(MANIFEST_FILE)((sink) => writeText(sink, `${JSON.stringify(manifest, null, 2)}\n`));
    const directory = await open(folder);
    await directory.sync().finally(() => directory.close());
    return manifest;
  } catch (error) {
    await Promise.all(written.map((path) => rm(path, { force: true })));
    if (isNew) await rmdir(folder).catch(() => {});
    if (error instanceof Failure) throw error;
    throw new Failure(
      `The backup to ${folder} failed (${reasonOf(error)}). Check the connection, the folder and its free space.`,
    );
  }
}

export function writeText(sink: Writable, text: string): Promise<void> {
  return new Promise((resolve, reject) => sink.write(text, (error) => (error ? reject(error) : resolve())));
}

async function saveFile(folder: string, name: string, written: string[], fill: Parameters<Save>[0]) {
  const path = join(folder, name);
  const file = await open(path, written.includes(path) ? "w" : "wx", 0o600);
  written.push(path);
  const [hash, shown] = [createHash("sha256"), progress(`Saving ${name}`)];
  let bytes = 0;
  const sink = new Writable({
    write(chunk: Buffer, _encoding, done) {
      hash.update(chunk);
      bytes += chunk.length;
      shown.add(chunk.length);
      file.appendFile(chunk).then(() => done(), done);
    },
  });
  // The writer hears of an error through its callback.
  sink.on("error", () => {});
  try {
    await fill(sink);
    await file.sync();
  } finally {
    await file.close();
  }
  shown.end();
  return { bytes, sha256: hash.digest("hex") };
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
