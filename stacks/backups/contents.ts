/** What a backup of an environment holds, and what the agent needs in order to read it. */
import { PARTS, type Part } from "../../agent/backups/format.ts";
import { type Contents, PATHS } from "../../agent/config.ts";
import { accessoryKind } from "../components/accessory.ts";
import { appKind } from "../components/app.ts";
import type { FileVolume } from "../components/component.ts";
import { edgeKind } from "../components/edge.ts";
import { postgresKind } from "../components/postgres.ts";
import { valkeyKind } from "../components/valkey.ts";
import type { Environment } from "../description/environment.ts";
import type { Mount } from "../names.ts";
import { LONGEST_PAUSE_SECONDS } from "./pause.ts";

export const HOLDERS = { valkey: valkeyKind, postgres: postgresKind, certificates: edgeKind };

/** The programs that the agent takes from the image of each part's server. */
export const PROGRAMS: Partial<Record<Part, readonly string[]>> = {
  valkey: ["valkey-cli"],
  postgres: ["pg_dump", "psql"],
};

export const partsKept = (environment: Environment) =>
  PARTS.filter((part) => !HOLDERS[part].backup?.absence(environment));

/** The app and the accessories that have volumes to back up. */
export function volumeOwners(environment: Environment, isWanted = (_: FileVolume) => true) {
  return [appKind, accessoryKind].flatMap((kind) =>
    kind.describe(environment).flatMap(({ id = kind.role, setting = id, files: all = [] }) => {
      const files = all.filter((each) => each.backup && isWanted(each));
      const pauseSeconds =
        LONGEST_PAUSE_SECONDS[environment.swarm ? "swarm" : kind === appKind ? "app" : "accessory"];
      return files.length > 0 ? { name: id.replace("_", "-"), setting, files, pauseSeconds } : [];
    }),
  );
}

export type Owners = ReturnType<typeof volumeOwners>;

export function contentsOf({ id }: Environment, parts: readonly Part[], owners: Owners): Contents {
  return {
    environment: id,
    parts,
    owners: owners.map(({ name, setting, files }) => ({
      name,
      setting,
      isAtOneMoment: files.some(({ backup }) => backup === "pause"),
      volumes: files.map((each) => each.setting),
    })),
  };
}

export function readOnlyMounts(parts: readonly Part[], owners: Owners): Mount[] {
  return [
    ...parts.map((part) => ({ volume: part, target: `${PATHS.parts}/${part}` })),
    ...owners.flatMap(({ files }) =>
      files.map(({ key, setting }) => ({ volume: key, target: `${PATHS.volumes}/${setting}` })),
    ),
  ].map((mount) => ({ ...mount, readOnly: true }));
}
