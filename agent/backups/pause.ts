/**
 * The agent has no Docker socket, so each container that writes to a volume has a small process that pauses it
 * (stacks/backups/pause.sh). They wait to read a named pipe, and stop their container while the agent holds it open.
 * The kernel closes it if the agent dies.
 */
import { closeSync, constants, existsSync, openSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { PATHS, type VolumeOwner } from "../config.ts";

/** For the signals to arrive. */
const SETTLE_MS = 100;
/** Covers a container that has just restarted, and whose first health check starts that process up to a minute later. */
const TRY_FOR_MS = 80_000;
const BETWEEN_TRIES_MS = 3000;

function openPipes({ name }: VolumeOwner): number[] {
  const folder = `${PATHS.pipes}/${name}`;
  const found = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  return found
    .filter((entry) => entry.isFIFO())
    .flatMap(({ parentPath, name }) => {
      try {
        return openSync(`${parentPath}/${name}`, constants.O_WRONLY | constants.O_NONBLOCK);
      } catch {
        // Nothing waits to read it.
        return [];
      }
    });
}

/**
 * Runs `copy` until it says that nothing changed under it: first as things are, and then with the owner paused.
 * A pause is never trusted, since a container may have missed it or outlasted it. False if the files never stood still.
 */
export async function whenStill(
  owner: VolumeOwner,
  copy: () => Promise<boolean>,
  signal: AbortSignal,
): Promise<boolean> {
  if (await copy()) return true;
  const deadline = performance.now() + TRY_FOR_MS;
  do {
    const [pipes, began] = [openPipes(owner), performance.now()];
    try {
      await sleep(SETTLE_MS, undefined, { signal });
      if (await copy()) return true;
    } finally {
      for (const pipe of pipes) closeSync(pipe);
      if (pipes.length > 0)
        console.log(`${owner.setting} was paused for ${((performance.now() - began) / 1000).toFixed(1)} s`);
    }
    await sleep(BETWEEN_TRIES_MS, undefined, { signal });
  } while (performance.now() < deadline);
  return false;
}
