/**
 * What the host remembers of its releases. It is a label on an empty volume, so one request reads it, and
 * no container is started for it. Labels cannot change: each edition is a new volume, and the highest counts.
 */
import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName, type Owner } from "../../../stacks/names.ts";
import { unlessStatus } from "../engine/connect.ts";
import { ownedBy } from "../engine/containers.ts";

const LEDGER_LABEL = "firsthop.history";

export interface ReleaseRecord {
  /** As `status` shows it. A second try of one release ends in `-2`. */
  readonly id: string;
  readonly at: string;
  /** The short hash, with `-dirty` if the tree had changes. A rollback has that of the release it put back. */
  readonly commit?: string;
  /** As described, or the tag that the build gave it. */
  readonly image: string;
  readonly imageId: string;
  /** A tag that holds the image on the host. Absent once it is gone. */
  readonly keptAs?: string;
  /** On a swarm: what a node pulls to run the same image, with its digest if a registry gave one. */
  readonly reference?: string;
  readonly outcome: "serving" | "replaced" | "failed" | "interrupted";
  readonly isRollback: boolean;
  /** Whether what its containers printed has been saved. */
  readonly hasLogs: boolean;
}

/** A release counts as interrupted from its start, until a step says otherwise. */
export interface Entry extends Omit<ReleaseRecord, "keptAs" | "hasLogs"> {
  /** The label of its containers. */
  readonly release: string;
  /** A fingerprint of the built-in Postgres's schema when it began to serve. */
  readonly schema?: string;
  /** The moment just before its migration, by the clock of Postgres's host, in ISO 8601. */
  readonly restorePoint?: string;
  /** The fingerprint at that moment. */
  readonly schemaBefore?: string;
  /** The lock that its deploy held. */
  readonly lockId?: string;
  /** The names, never the values, of its variables that hold secrets. */
  readonly secretVariables?: readonly string[];
}

/** A name that was not on the host until a deploy pulled it, and so is firsthop's to remove. */
export interface Brought {
  readonly name: string;
  readonly imageId: string;
  readonly reference?: string;
}

export interface Ledger {
  /** Newest first. */
  readonly entries: readonly Entry[];
  readonly brought: readonly Brought[];
}

export async function readLedger(docker: Docker, owner: Owner): Promise<Ledger> {
  const [latest] = await editions(docker, owner);
  return { entries: [], brought: [], ...(latest && JSON.parse(latest.text)) };
}

/** For the holder of the lock. */
export async function writeLedger(docker: Docker, owner: Owner, ledger: Ledger): Promise<void> {
  const earlier = await editions(docker, owner);
  const text = JSON.stringify(ledger);
  if (text === earlier[0]?.text) return;
  await docker.createVolume({
    Name: dockerName(owner, `history-${(earlier[0]?.number ?? 0) + 1}`),
    Labels: { ...taskLabels(owner), [LEDGER_LABEL]: text },
  });
  await remove(docker, earlier);
}

/** For the holder of the lock. */
export async function amendEntry(
  docker: Docker,
  owner: Owner,
  id: string,
  amend: (entry: Entry) => Entry,
): Promise<void> {
  const ledger = await readLedger(docker, owner);
  const entries = ledger.entries.map((entry) => (entry.id === id ? amend(entry) : entry));
  await writeLedger(docker, owner, { ...ledger, entries });
}

export async function removeLedger(docker: Docker, owner: Owner): Promise<void> {
  await remove(docker, await editions(docker, owner));
}

async function editions(docker: Docker, owner: Owner) {
  const { Volumes } = await docker.listVolumes({
    filters: { label: [...ownedBy(owner).label, LEDGER_LABEL] },
  });
  return (Volumes ?? [])
    .map(({ Name, Labels }) => ({
      name: Name,
      number: Number(Name.split("-").at(-1)),
      text: Labels[LEDGER_LABEL] as string,
    }))
    .sort((a, b) => b.number - a.number);
}

function remove(docker: Docker, volumes: readonly { name: string }[]): Promise<unknown> {
  return Promise.all(
    volumes.map(({ name }) => docker.getVolume(name).remove().catch(unlessStatus(404, 409))),
  );
}
