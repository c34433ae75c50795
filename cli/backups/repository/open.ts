/** Reads scheduled backups in a copy of the agent, so this machine needs neither restic nor the bucket's keys. */

import { Readable } from "node:stream";
import type Docker from "dockerode";
import type { StoredBackup } from "../../../agent/backups/catalog.ts";
import { type Digest, MANIFEST_FILE, volumeTree } from "../../../agent/backups/format.ts";
import { AGENT_COMMAND, PATHS } from "../../../agent/config.ts";
import { masker } from "../../../agent/mask.ts";
import type { Piece } from "../../../agent/wal/pieces.ts";
import { STATE_MOUNT } from "../../../stacks/backups/agent.ts";
import type { Backups } from "../../../stacks/backups/settings.ts";
import { agentKind } from "../../../stacks/components/agent.ts";
import { repositoryVariables, secretVariableNames } from "../../../stacks/components/variables.ts";
import { dockerName, networkName } from "../../../stacks/names.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { exec } from "../../host/engine/exec.ts";
import type { Task } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { unitCalled } from "../../host/locate.ts";
import type { SecretReader } from "../../secrets/read.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { notScheduled, runAgent, withAgentCopy } from "../agent.ts";
import { type Manifest, parseManifest } from "../manifest.ts";

export type Place = "host" | "repository";

export interface PlacedBackup extends StoredBackup {
  readonly place: Place;
}

/** What a container needs to open the repositories. */
export type Access = Required<Pick<Task, "env" | "networks" | "memoryMb" | "mounts">> & {
  readonly resticImage: string;
};

/** Copies a command's output to the file `$0`, and prints its SHA-256. */
const COPY = `{ "$@" || : >/tmp/failed; } | tee "$0" | sha256sum; ! rm /tmp/failed 2>/dev/null`;
/** A helper that no lock ends must end by itself. */
const BRIEFLY = { command: ["sleep 900"] };

export class Repository {
  readonly hasRemote: boolean;
  readonly #agent: Docker.Container;
  readonly #mask: (text: string) => string;

  constructor(agent: Docker.Container, hasRemote: boolean, mask: (text: string) => string) {
    this.#agent = agent;
    this.hasRemote = hasRemote;
    this.#mask = mask;
  }

  /** Undefined if there is no repository there yet. */
  async list(place: Place): Promise<PlacedBackup[] | undefined> {
    const found: StoredBackup[] | null = JSON.parse(await this.run("list", place));
    return found?.map((backup) => ({ ...backup, place }));
  }

  /** The pieces of an environment's write-ahead log. */
  async listWal(place: Place, name: string): Promise<Piece[]> {
    if (place === "repository" && !this.hasRemote) return [];
    return JSON.parse(await this.run("list-wal", place, name));
  }

  async manifestOf(backup: PlacedBackup): Promise<Manifest> {
    const manifest = parseManifest(await this.run("dump", ...locate(backup, MANIFEST_FILE)));
    if (typeof manifest === "string") throw new Failure(`${manifest}.`);
    return manifest;
  }

  /** Reads every byte of a file on the host, and checks it against the manifest. */
  async copy(backup: PlacedBackup, file: string, expected: Digest, to = "/dev/null"): Promise<void> {
    const command = ["sh", "-c", COPY, to, ...AGENT_COMMAND, "dump", ...locate(backup, file)];
    const { code, stdout, stderr } = await exec(this.#agent, command, { timeoutMs: Infinity });
    if (code !== 0) throw new Failure(this.#mask(stderr.trim()) || `${file} could not be read.`);
    if (!stdout.startsWith(expected.sha256)) throw new Failure(`${file} does not match its checksum.`);
  }

  /** restic checks each piece as it reads it. With no folder, the files are only read. */
  async restoreTree(backup: PlacedBackup, setting: string, folder = ""): Promise<void> {
    await this.run("restore-tree", ...locate(backup, volumeTree(setting)), folder);
  }

  /** For a command that wraps the agent's. */
  async exec(command: readonly string[], input: string): Promise<void> {
    const { code, stderr } = await exec(this.#agent, command, {
      stdin: Readable.from([input]),
      timeoutMs: Infinity,
    });
    if (code !== 0) throw new Failure(this.#mask(stderr.trim()) || `The agent exited with ${code}.`);
  }

  run(...words: string[]): Promise<string> {
    return runAgent(this.#agent, words).catch((error) => {
      throw new Failure(this.#mask(reasonOf(error)));
    });
  }

  get container(): Docker.Container {
    return this.#agent;
  }
}

function locate({ place, snapshots }: PlacedBackup, path: string): string[] {
  const id = snapshots[path];
  if (!id) throw new Failure(`${path} is missing from the repository.`);
  return [place, id, path];
}

/** As the deployed agent has it. */
export async function deployedAccess(host: Host): Promise<Access> {
  const { environment, runtime } = host;
  const unit = await unitCalled(host, agentKind.role);
  if (!unit || !environment.backups) throw notScheduled(host);
  const { env } = await runtime.blueprint(unit.name);
  return {
    env,
    resticImage: environment.backups.image,
    memoryMb: environment.backups.memoryMb + 256,
    networks: env.RESTIC_REPOSITORY ? [networkName(environment, "outbound")] : [],
    mounts: [{ volume: dockerName(environment, STATE_MOUNT.volume), target: PATHS.state, readOnly: true }],
  };
}

/** As the description and this machine's secrets have it. */
export async function describedAccess(host: Host, backups: Backups, secret: SecretReader): Promise<Access> {
  const outbound = await unlessMissing(
    host.runtime.docker.getNetwork(networkName(host.environment, "outbound")).inspect(),
  );
  return {
    env: repositoryVariables(backups, String, secret),
    resticImage: backups.image,
    memoryMb: backups.memoryMb + 256,
    networks: [outbound?.Name ?? "bridge"],
    mounts: [],
  };
}

export function withRepository<T>(
  host: Host,
  { resticImage, ...access }: Access,
  extras: Pick<Task, "lockId" | "mounts" | "volumesFrom" | "capabilities">,
  act: (repository: Repository) => Promise<T>,
): Promise<T> {
  const mask = masker(secretVariableNames(host.environment).flatMap((name) => access.env[name] ?? []));
  const needs = {
    ...access,
    ...extras,
    ...(!extras.lockId && BRIEFLY),
    programs: [{ image: resticImage, names: ["restic"] }],
    env: { ...access.env, TMPDIR: "/tmp", RESTIC_CACHE_DIR: "/cache" },
    mounts: [...access.mounts, { volume: "", target: "/cache" }, ...(extras.mounts ?? [])],
  };
  return withAgentCopy(host, needs, (agent) =>
    act(new Repository(agent, Boolean(access.env.RESTIC_REPOSITORY), mask)),
  );
}
