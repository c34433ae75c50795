/** Changes the password of the repository off the host. restic keeps one key for each password that opens it. */

import { Readable } from "node:stream";
import { OLD_PASSWORD_VARIABLE } from "../config.ts";
import { backupsIn } from "./catalog.ts";
import { openRemote, probeDeletion, runWhenUnlocked } from "./remote.ts";
import { EXIT, hasCode } from "./restic.ts";

/** Makes the new password open the repository. Returns the ID of the old one's key, or null if there is none. */
export async function addKey(): Promise<string | null> {
  const wanted = String(process.env.RESTIC_PASSWORD);
  const isOpenAlready = await openRemote().then(() => true, unlessWrongPassword);
  process.env.RESTIC_PASSWORD = process.env[OLD_PASSWORD_VARIABLE];
  const old = await openRemote().catch((error) =>
    isOpenAlready ? unlessWrongPassword(error) : Promise.reject(error),
  );
  if (!old?.listing) return null;
  const keys: { id: string; current: boolean }[] = JSON.parse(
    await old.restic.run(["key", "list", "--json", "--no-lock"]),
  );
  if (!isOpenAlready) {
    await old.restic.run(["key", "add", "--retry-lock=5m"], { input: Readable.from([`${wanted}\n`]) });
    process.env.RESTIC_PASSWORD = wanted;
    await openRemote();
  }
  return keys.find(({ current }) => current)?.id ?? null;
}

/** Returns why the key has to stay, or null once it is gone. `name` is the environment's. */
export async function removeKey(id: string, name: string): Promise<string | null> {
  const { restic, listing } = await openRemote();
  const keys: { id: string; current: boolean }[] = JSON.parse(
    await restic.run(["key", "list", "--json", "--no-lock"]),
  );
  if (!listing || !keys.some((key) => key.id === id && !key.current)) return null;
  const others = new Set(backupsIn(listing.snapshots).map(({ of }) => of));
  others.delete(name);
  if (others.size > 0) return `${[...others].join(" and ")} may still use it`;
  // The removal takes an exclusive lock, which would stop every backup if it could not be deleted.
  if ((await probeDeletion()) === false) return "the host's key to the bucket may not delete";
  await runWhenUnlocked(restic, ["key", "remove", id], "1m", {});
  return null;
}

async function unlessWrongPassword(error: unknown): Promise<undefined> {
  if (!hasCode(error, EXIT.wrongPassword)) throw error;
}
