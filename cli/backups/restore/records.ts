/**
 * What the host remembers of each restore: how far it got, and where the replaced data is. A record is a small
 * running container, so that no prune takes it or its volumes, and so that it can delete that data when it is due.
 */
import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import type { PinnedPostgres } from "../../../stacks/db/upgrade.ts";
import { dockerName, type Mount, type Owner } from "../../../stacks/names.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { ownedBy } from "../../host/engine/containers.ts";
import { exec, execOrFail } from "../../host/engine/exec.ts";
import { KEEPS_OWNERS, startTask, type TaskContext } from "../../host/engine/task.ts";
import { currentWork } from "../../host/lock/lock.ts";
import { Failure } from "../../terminal/failure.ts";

const LABEL = "firsthop.restore";
export const KEPT_MS = 7 * 86_400_000;
/** Less than a restore leaves free, so that the data that it has just replaced stays. */
const LEAST_FREE = { bytes: 200e6, inodes: 2000 };

export interface Folder {
  readonly volume: string;
  /** Relative to the volume. */
  readonly path: string;
}

export interface Server {
  /** Its container's or service's name. */
  readonly unit: string;
  readonly startTimeoutMs: number;
  /** Stores start before accessories, which may use them. */
  readonly isStore: boolean;
}

/** A store's data or a volume's files: where they are served from, what replaces them, and where they are then kept. */
export interface Slot {
  /** As `--only` names it. */
  readonly name: string;
  /** Absent for the app's volumes. */
  readonly server?: Server;
  readonly live: Folder;
  readonly incoming: Folder;
  readonly replaced: Folder;
  /** Where the incoming data is served from, if not from `live`. Each major version of Postgres has its own folder. */
  readonly destination?: Folder;
}

export interface PostgresVersion {
  readonly major: number;
  readonly settings: PinnedPostgres;
}

/** For `firsthop db upgrade` and its undo, which replace the server together with its data. */
export interface Upgrade {
  readonly from: PostgresVersion;
  readonly to: PostgresVersion;
  /** The accessories that can reach Postgres, and so stop with the app. */
  readonly clients: readonly Server[];
}

/**
 * - `stopping`: the app may be stopped, and the earlier data is whole and in place.
 * - `replacing`: the data is mixed. The earlier data is whole in the slots' `replaced`, or still in place.
 * - `starting`: the new data is whole and in place, and the app may be stopped.
 * - `kept`: the restore has ended. `claimed`: an undo is using the replaced data. `expired`: that is being deleted, or gone.
 */
export type Stage = "stopping" | "replacing" | "starting" | "kept" | "claimed" | "expired";

export interface RestoreRecord {
  readonly id: string;
  readonly at: string;
  /** What came in: "the backup of production from …". */
  readonly title: string;
  readonly slots: readonly Slot[];
  /** For an undo: the record whose replaced data comes back. */
  readonly undoes?: string | undefined;
  readonly upgrade?: Upgrade | undefined;
  /** How the environment was before: the units that ran, the serving one, the backups' series, and the deploy's marker. */
  readonly before: {
    readonly running: readonly string[];
    readonly release?: string | undefined;
    readonly series: string;
    readonly isSettled: boolean;
  };
}

export interface Found extends RestoreRecord {
  readonly stage: Stage;
}

export const isUnfinished = ({ stage }: Found) => ["stopping", "replacing", "starting"].includes(stage);
export const isKept = ({ stage }: Found) => stage === "kept" || stage === "claimed";

/** Holds the record's stage, and the replaced files of the app's and the accessories' volumes. */
export const recordVolume = (owner: Owner, id: string) => dockerName(owner, `replaced-${id}`);
const containerOf = (docker: Docker, owner: Owner, id: string) =>
  docker.getContainer(dockerName(owner, `restore-${id}`));

/** Where a folder is in a container that has `mountsFor` it. */
export const mounted = ({ volume, path }: Folder) => `/volumes/${volume}/${path}`;

export function mountsFor(folders: readonly Folder[]): Mount<string>[] {
  const volumes = new Set(folders.map(({ volume }) => volume));
  return [...volumes].map((volume) => ({ volume, target: `/volumes/${volume}`, noCopy: true }));
}

export async function createRecord(
  docker: Docker,
  context: TaskContext,
  record: RestoreRecord,
): Promise<void> {
  const volume = recordVolume(context.owner, record.id);
  const replaced = record.slots.map((slot) => slot.replaced);
  const limits = [Math.floor((Date.parse(record.at) + KEPT_MS) / 1000), LEAST_FREE.bytes, LEAST_FREE.inodes];
  await docker.createVolume({ Name: volume, Labels: taskLabels(context.owner) });
  const container = await startTask(docker, context, {
    name: `restore-${record.id}`,
    entrypoint: ["sh", "-c", readScript("cli/backups/restore/keep.sh"), "keep"],
    command: [...limits.map(String), ...replaced.map(mounted)],
    labels: { [LABEL]: JSON.stringify(record) },
    mounts: [{ volume, target: "/record" }, ...mountsFor(replaced)],
    capabilities: KEEPS_OWNERS,
    restart: "on-failure" as const,
  });
  await execOrFail(container, ["touch", "/record/stage.stopping"]);
}

/** A rename needs no room on the disk. With `from`, says whether the record was at that stage. */
export async function setStage(
  docker: Docker,
  owner: Owner,
  id: string,
  to: Stage,
  from = "*",
): Promise<boolean> {
  const script = `cd /record && { [ -e stage.${to} ] || mv stage.${from} stage.${to}; } && sync -f .`;
  const [container, command] = [containerOf(docker, owner, id), ["sh", "-c", script]];
  if (from !== "*") return (await exec(container, command, { timeoutMs: Infinity })).code === 0;
  await execOrFail(container, command, { timeoutMs: Infinity });
  return true;
}

/** Newest first. */
export async function readRecords(docker: Docker, owner: Owner): Promise<Found[]> {
  const filters = { label: [...ownedBy(owner).label, LABEL] };
  const found = (await docker.listContainers({ all: true, filters })).map(async ({ Id, Labels }) => ({
    ...(JSON.parse(Labels[LABEL] as string) as RestoreRecord),
    stage: await stageOf(docker.getContainer(Id)),
  }));
  return (await Promise.all(found)).sort((a, b) => b.at.localeCompare(a.at));
}

async function stageOf(container: Docker.Container): Promise<Stage> {
  const hasExpired = async () => {
    const state = (await unlessMissing(container.inspect()))?.State;
    return !state || (state.Status === "exited" && state.ExitCode === 0);
  };
  if (await hasExpired()) return "expired";
  try {
    // Someone may have stopped it.
    await container.start().catch(unlessStatus(304));
    const names = await execOrFail(container, ["ls", "/record"]);
    return (/^stage\.(\w+)$/m.exec(names)?.[1] ?? "stopping") as Stage;
  } catch (error) {
    if (await hasExpired()) return "expired";
    throw error;
  }
}

/** Deletes the record, and the replaced data that it holds. */
export async function removeRecord(
  docker: Docker,
  owner: Owner,
  { id, slots }: RestoreRecord,
): Promise<void> {
  const container = containerOf(docker, owner, id);
  if ((await stageOf(container)) !== "expired") {
    const paths = slots.map(({ replaced }) => mounted(replaced));
    const script = 'mv /record/stage.* /record/stage.expired; rm -rf "$@"';
    // The record's own process may wake meanwhile, finish the work and exit.
    await exec(container, ["sh", "-c", script, "sh", ...paths], { timeoutMs: Infinity });
  } else await unlessMissing(container.wait());
  await unlessMissing(container.remove({ force: true }));
  await docker.getVolume(recordVolume(owner, id)).remove().catch(unlessStatus(404, 409));
}

/** The command that puts back what a record keeps. */
export function undoCommand(environment: string, { upgrade }: Pick<RestoreRecord, "upgrade">): string {
  return `firsthop ${upgrade ? "db upgrade" : "restore"} ${environment} --undo`;
}

export function wayOnOrBack({ id }: Owner, { at, title, stage, undoes, upgrade }: Found): string {
  const undo = `"${undoCommand(id, { upgrade })}"`;
  if (upgrade) {
    const { from, to } = upgrade;
    const cutShort = `The move of ${id} from Postgres ${from.major} to ${to.major}, begun at ${at}, was cut short. The data is whole, and the app may be stopped.`;
    return undoes
      ? `${cutShort} Run ${undo} again to finish it.`
      : `${cutShort} Run "firsthop db upgrade ${id}" again to finish it, or ${undo} to go back to ${from.major}.`;
  }
  const state =
    stage === "replacing" ? "The data is half replaced, and the app stays stopped" : "The app may be stopped";
  return undoes
    ? `An undo of a restore of ${id}, begun at ${at}, was cut short. ${state}. Run ${undo} again to finish it.`
    : `A restore of ${id} from ${title}, begun at ${at}, was cut short. ${state}. Run that restore again to finish it, or ${undo} to go back to the earlier data.`;
}

/** Says how to go on, if a restore was cut short and none is running. */
export async function cutShortRestore(docker: Docker, context: TaskContext): Promise<string | undefined> {
  const unfinished = (await readRecords(docker, context.owner)).find(isUnfinished);
  if (!unfinished) return undefined;
  const isRunning =
    (await currentWork(docker, context)) === (unfinished.upgrade ? "Postgres upgrade" : "restore");
  return isRunning ? undefined : wayOnOrBack(context.owner, unfinished);
}

/** A record that cannot be read must not keep an operator from the logs. */
export async function warnOfHalfRestore(docker: Docker, context: TaskContext): Promise<void> {
  const way = await cutShortRestore(docker, context).catch(() => undefined);
  if (way) console.error(`Warning: ${way}`);
}

/** For whatever would start the app, or copy its data. */
export async function refuseHalfRestored(docker: Docker, context: TaskContext): Promise<void> {
  const way = await cutShortRestore(docker, context);
  if (way) throw new Failure(way);
}

/** For a deploy that removes a store: the engine would not remove a volume that a record still holds. */
export async function releaseDroppedStores(
  docker: Docker,
  owner: Owner,
  stores: readonly string[],
): Promise<void> {
  for (const record of await readRecords(docker, owner)) {
    if (record.slots.some(({ name, server }) => server?.isStore && !stores.includes(name)))
      await removeRecord(docker, owner, record);
  }
}

/** Last in a destroy. */
export async function forgetRestores(docker: Docker, owner: Owner): Promise<void> {
  for (const record of await readRecords(docker, owner)) await removeRecord(docker, owner, record);
  await docker.getNetwork(drillNetwork(owner)).remove().catch(unlessStatus(403, 404));
}

/** A drill that was killed leaves it, for the next one to use. */
export const drillNetwork = (owner: Owner) => dockerName(owner, "drill");
