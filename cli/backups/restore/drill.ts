/** A drill is a restore whose target is a scratch copy. It goes on after a file that does not load, to report them all. */
import { volumeFile } from "../../../agent/backups/format.ts";
import { reasonOf } from "../../terminal/failure.ts";
import { filesOf } from "../manifest.ts";
import type { Loaded, Loading } from "./job.ts";
import { logMasker } from "./live.ts";
import { checkRoomToSwap, loadsOf } from "./load.ts";
import { slotsOf } from "./restore.ts";
import { putInPlace } from "./swap.ts";

export interface Trial extends Pick<Loaded, "found" | "rowsByTable"> {
  readonly file: string;
  readonly bytes: number;
  readonly seconds: number;
  /** Why it did not load. */
  readonly fault?: string;
}

export interface Drilled {
  readonly trials: Trial[];
  /** Why a restore would fail, or would bring back less than all. */
  readonly faults: string[];
}

export async function runDrill(job: Loading): Promise<Drilled> {
  const digests = new Map(filesOf(job.source.manifest));
  const volumes = Object.entries(job.source.manifest.volumes ?? {});
  const treeBytes = new Map(volumes.map(([setting, { tree }]) => [volumeFile(setting), tree?.bytes]));
  const mask = await logMasker(job.host);
  const { trials, faults }: Drilled = { trials: [], faults: [] };
  try {
    const loaded: Loaded[] = [];
    for (const { file, load } of await loadsOf(job)) {
      const began = performance.now();
      const outcome = await load().then(
        (part) => {
          loaded.push(part);
          faults.push(...(part.problems ?? []));
          return { found: part.found, rowsByTable: part.rowsByTable };
        },
        (error) => {
          faults.push(`${file}: ${mask(reasonOf(error))}`);
          return { found: {}, fault: mask(reasonOf(error)) };
        },
      );
      const seconds = Math.round((performance.now() - began) / 100) / 10;
      trials.push({ file, bytes: treeBytes.get(file) ?? digests.get(file)?.bytes ?? 0, seconds, ...outcome });
    }
    if (loaded.length === trials.length) {
      await checkRoomToSwap(job, slotsOf(loaded));
      await putInPlace(job, slotsOf(loaded));
    }
  } catch (error) {
    faults.push(mask(reasonOf(error)));
  }
  return { trials, faults };
}
