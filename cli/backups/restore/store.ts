/** A store's backup is loaded into a folder of the store's own volume, so that one rename swaps it in. */
import { STORE } from "../../../stacks/components/store.ts";
import { dockerName } from "../../../stacks/names.ts";
import type { Job } from "./job.ts";
import type { Slot } from "./records.ts";

export type Store = "valkey" | "postgres";

/** In the volume. Nothing in it is needed once the restore has ended. */
export const LOADING_FOLDER = ".restoring";

export const storeVolume = ({ host, target }: Job, store: Store) =>
  target.volume(dockerName(host.owner, store));

export function storeSlot(
  job: Job,
  store: Store,
  unit: string,
  paths: { live: string; loaded: string },
): Slot {
  const volume = storeVolume(job, store);
  return {
    name: store,
    server: { unit, startTimeoutMs: STORE.startTimeoutMs, isStore: true },
    live: { volume, path: paths.live },
    incoming: { volume, path: `${LOADING_FOLDER}/${paths.loaded}` },
    replaced: { volume, path: `.replaced-${job.id}` },
  };
}
