/** `firsthop backup`. The agent takes the backup, wherever it goes. */
import { createInterface } from "node:readline";
import { PassThrough, Writable } from "node:stream";
import type Docker from "dockerode";
import { entries } from "tar/core";
import { MANIFEST_FILE } from "../../agent/backups/format.ts";
import { backupStatus } from "../../agent/backups/status.ts";
import { CONFIG_VARIABLE, PATHS } from "../../agent/config.ts";
import { roughly, size } from "../../agent/text.ts";
import { agentMemoryMb } from "../../stacks/backups/agent.ts";
import { contentsOf, PROGRAMS, readOnlyMounts, volumeOwners } from "../../stacks/backups/contents.ts";
import { fileVolumesOf, KINDS } from "../../stacks/components/index.ts";
import { dockerName } from "../../stacks/names.ts";
import { type Host, openHostQuietly } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { printable } from "../terminal/text.ts";
import { askAgent, deployedAgent, notScheduled, runAgent, withAgentCopy } from "./agent.ts";
import { type Piece, writeBackup } from "./folder.ts";
import { checkDeployed, volumesWithRole } from "./helpers.ts";
import { holderOf } from "./holders.ts";
import { parseOnly, partsOf, volumesOf } from "./manifest.ts";
import { withPausers } from "./pausers.ts";
import { refuseHalfRestored } from "./restore/records.ts";
import { backupScope, type Scope } from "./scope.ts";

/** The agent gives a sign of life each minute. */
const SILENCE_MINUTES = 10;

export async function backUpToRepository(
  id: string,
  options: OutputOptions & { readonly startOver?: boolean },
): Promise<void> {
  const host = await openHostQuietly(id);
  await refuseHalfRestored(host.runtime.docker, host);
  const agent = await deployedAgent(host);
  if (!agent) throw notScheduled(host);
  if (!agent.isRunning)
    throw new Failure(`${agent.name} is not running. Run "firsthop drift ${id} --repair".`);
  console.error("Taking a backup. It goes on if you stop watching.");
  const words = ["back-up", ...(options.startOver ? ["--start-over"] : [])];
  const answer = await askAgent(host, agent.container, words, (line) => console.error(printable(line)));
  if (!answer.report) throw notScheduled(host);
  const { failure, lastGood, warnings } = backupStatus(answer.report, answer.now);
  if (failure || !lastGood) throw new Failure(`The backup failed. ${printable(failure ?? "")}`);
  const { bytes, uploadedBytes, seconds } = lastGood;
  const taken = `${size(bytes)} in ${roughly(seconds * 1000)}`;
  report(options, {
    data: { environment: id, ...lastGood, warnings },
    text: uploadedBytes
      ? `Backed up ${id} to the repository: ${taken}, ${size(uploadedBytes)} uploaded.`
      : `Backed up ${id} on its host: ${taken}.`,
  });
}

export async function backUpToFolder(
  id: string,
  folder: string,
  options: OutputOptions & { readonly only?: string },
): Promise<void> {
  const only = parseOnly(options.only);
  const host = await openHostQuietly(id);
  const scope = backupScope(host.environment, only);
  if (scope.parts.length + scope.volumes.length === 0)
    throw new Failure(
      `There is nothing to back up. ${scope.notes.join(" ") || `${id} keeps no data and no ACME certificates on its host.`}`,
    );
  const manifest = await writeBackup(folder, (save) =>
    withLock(host.runtime.docker, host, "backup", async (lock) => {
      await refuseHalfRestored(host.runtime.docker, host);
      await exportFrom(host, lock.id, scope, save);
    }),
  );
  const notes = [...scope.notes, ...(only ? [] : await undescribedVolumes(host))];
  if (scope.parts.includes("certificates") && !manifest.parts.certificates)
    notes.push("No certificate has been issued yet.");
  report(options, {
    data: { folder, ...manifest, notes },
    text: [
      `Backed up ${[...partsOf(manifest), ...volumesOf(manifest)].join(", ")} of ${id} to ${folder}.`,
      ...notes,
    ].join("\n"),
  });
}

/** A copy of the agent does it, so that it ends with the lock, and works where none is deployed. */
async function exportFrom(
  host: Host,
  lockId: string,
  { parts, volumes }: Scope,
  save: (piece: Piece) => Promise<void>,
): Promise<void> {
  const { environment } = host;
  const programs = [];
  for (const part of parts) {
    const [{ Image: image }, names] = [await (await holderOf(host, part)).inspect(), PROGRAMS[part]];
    if (names) programs.push({ image, names });
  }
  await checkDeployed(host, volumes);
  const owners = volumeOwners(environment, ({ setting }) => volumes.some((each) => each.setting === setting));
  const sources = readOnlyMounts(parts, owners).map((mount) => ({
    ...mount,
    volume: dockerName(environment, mount.volume),
  }));
  const needs = {
    lockId,
    programs,
    env: { [CONFIG_VARIABLE]: JSON.stringify(contentsOf(environment, parts, owners)) },
    mounts: [...sources, { volume: "", target: PATHS.state }],
    capabilities: ["DAC_OVERRIDE", "FOWNER"],
    memoryMb: agentMemoryMb(environment, 256),
  };
  await withPausers(host, owners, (volumesFrom) =>
    withAgentCopy(host, { ...needs, volumesFrom }, (agent) => receive(agent, save)),
  );
}

/** agent/backups/export.ts has the stream's format. */
async function receive(agent: Docker.Container, save: (piece: Piece) => Promise<void>): Promise<void> {
  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const { promise: silence, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(
    () =>
      reject(new Failure(`The host sent nothing for ${SILENCE_MINUTES} minutes. Check it, and try again.`)),
    SILENCE_MINUTES * 60_000,
  );
  createInterface(stderr).on("line", (line) => {
    timer.refresh();
    if (line) console.error(printable(line));
  });
  const saveAll = async () => {
    for await (const entry of entries(stdout, { strict: true })) {
      timer.refresh();
      await save({ file: entry.path, bytes: await entry.bytes() });
      if (entry.path === MANIFEST_FILE && entry.size > 0) break;
    }
    stdin.end();
  };
  const exported = runAgent(agent, ["export"], { stdin, stdout: keptOpen(stdout), stderr }).catch(() => {
    throw new Failure("The backup failed. The lines above say why.");
  });
  await Promise.race([Promise.all([exported, saveAll()]), silence]).finally(() => clearTimeout(timer));
}

/** Passes writes on until `stream` is closed, and drops them afterwards. */
function keptOpen(stream: PassThrough): Writable {
  return new Writable({ write: (chunk, _, done) => void stream.write(chunk, () => done()) });
}

/** A sentence for each volume of files on the host that the description does not name. */
async function undescribedVolumes(host: Host): Promise<string[]> {
  const { environment } = host;
  const named = fileVolumesOf(environment).map(({ key }) => dockerName(environment, key));
  const owned = await Promise.all(
    KINDS.filter(({ lifecycle }) => lifecycle !== "task").map(({ role }) => volumesWithRole(host, role)),
  );
  return owned
    .flat()
    .filter((name) => name.includes("_") && !named.includes(name))
    .map((name) => `${name} is on the host and not in the description, so this backup does not hold it.`);
}
