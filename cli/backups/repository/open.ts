/** Reads the repository from a container on the host, so this machine needs neither restic nor the bucket's keys. */
import type Docker from "dockerode";
import { MANIFEST_FILE } from "../../../stacks/backups/format.ts";
import { NO_REPOSITORY, RESTIC } from "../../../stacks/backups/restic.ts";
import { backupKind } from "../../../stacks/components/backup.ts";
import { secretVariableNames } from "../../../stacks/components/variables.ts";
import { networkName } from "../../../stacks/names.ts";
import { notScheduled } from "../../host/backups/records.ts";
import { exec } from "../../host/engine/exec.ts";
import { type Task, withTask } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { unitCalled } from "../../host/locate.ts";
import type { Blueprint } from "../../host/runtimes/runtime.ts";
import { Failure } from "../../terminal/failure.ts";
import { masker } from "../../terminal/mask.ts";
import { type Digest, type Manifest, parseManifest } from "../manifest.ts";
import { backupsIn, type StoredBackup } from "./catalog.ts";

export type Access = Pick<Blueprint, "image" | "env" | "networks" | "memoryMb">;

/** With no lock, a read that is killed leaves nothing in the repository. */
const READ = `${RESTIC}\nask --no-lock --no-cache "$@" || { explain $? >&2; exit 1; }`;
const REACH = `${RESTIC}\nreach || { code=$?; explain $code >&2; exit $code; }`;
/** Copies a command's output to the file `$0`, and prints its SHA-256. */
const COPY = `{ "$@" || : >/tmp/failed; } | tee "$0" | sha256sum; ! rm /tmp/failed 2>/dev/null`;
/** A helper that no lock ends must end by itself. */
const BRIEFLY = { command: ["sleep 900"] };

export class Repository {
  readonly helper: Docker.Container;
  readonly mask: (text: string) => string;

  constructor(helper: Docker.Container, mask: (text: string) => string) {
    this.helper = helper;
    this.mask = mask;
  }

  /** Undefined if the bucket has no repository yet. */
  async list(): Promise<StoredBackup[] | undefined> {
    const { code, stderr } = await exec(this.helper, ["sh", "-c", REACH], { timeoutMs: 120_000 });
    if (code === NO_REPOSITORY) return undefined;
    if (code !== 0) throw new Failure(this.mask(stderr.trim()));
    return backupsIn(await this.run(["sh", "-c", READ, "sh", "snapshots", "--json"]));
  }

  /** What prints one file of a backup, in the helper. */
  printing({ snapshots }: StoredBackup, file: string): string[] {
    const id = snapshots[file];
    if (!id) throw new Failure(`${file} is missing from the repository.`);
    return ["sh", "-c", READ, "sh", "dump", id, `/${file}`];
  }

  async manifestOf(backup: StoredBackup): Promise<Manifest> {
    const manifest = parseManifest(await this.run(this.printing(backup, MANIFEST_FILE)));
    if (typeof manifest === "string") throw new Failure(`${manifest}.`);
    return manifest;
  }

  /** Reads every byte of a file on the host, and checks it against the manifest. */
  async copy(backup: StoredBackup, file: string, expected: Digest, to = "/dev/null"): Promise<void> {
    const sum = await this.run(["sh", "-c", COPY, to, ...this.printing(backup, file)]);
    checkSum(file, sum.slice(0, 64), expected);
  }

  async run(command: readonly string[]): Promise<string> {
    const { code, stdout, stderr } = await exec(this.helper, command, { timeoutMs: Infinity });
    if (code !== 0) throw new Failure(this.mask(stderr.trim()) || `restic's container exited with ${code}.`);
    return stdout;
  }
}

export function checkSum(file: string, sha256: string, expected: Digest): void {
  if (sha256 !== expected.sha256) throw new Failure(`${file} does not match its checksum.`);
}

/** As the deployed backups have it. */
export async function deployedAccess(host: Host): Promise<Access> {
  const unit = await unitCalled(host, backupKind.role);
  if (!unit) throw notScheduled(host);
  const { image, env, memoryMb } = await host.runtime.blueprint(unit.name);
  return { image, env, memoryMb, networks: [networkName(host.environment, "outbound")] };
}

export function withRepository<T>(
  host: Host,
  access: Access,
  extras: Pick<Task, "lockId" | "mounts">,
  act: (repository: Repository) => Promise<T>,
): Promise<T> {
  const mask = masker(secretVariableNames(host.environment).flatMap((name) => access.env[name] ?? []));
  const task = {
    ...{ ...access, ...extras, ...(!extras.lockId && BRIEFLY) },
    env: { ...access.env, TMPDIR: "/tmp", RESTIC_CACHE_DIR: "/tmp" },
    ...{ user: "0:0", tmpfs: { "/tmp": "mode=1777" } },
  };
  return withTask(host.runtime.docker, host, task, (helper) => act(new Repository(helper, mask)));
}
