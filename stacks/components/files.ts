/** The volumes that a description names, for the app or an accessory. */
import type { Mount } from "../names.ts";
import type { FileVolume } from "./component.ts";

export function fileVolumes(
  { id, setting }: { id: string; setting: string },
  volumes: Readonly<Record<string, string>>,
  backup: FileVolume["backup"],
): FileVolume[] {
  return Object.entries(volumes).map(([name, path]) => ({
    key: `${id}_${name}`,
    setting: `${setting}.volumes.${name}`,
    path,
    backup,
  }));
}

export function mountsOf(files: readonly FileVolume[]): Mount[] {
  return files.map(({ key, path }) => ({ volume: key, target: path }));
}

export const isFileMount = ({ volume }: Mount) => volume.includes("_");

/** The setting that a volume's key stands for, which may have left the description. No name in a key has an underscore. */
export function settingOfKey(key: string): string {
  const [owner, ...names] = key.split("_");
  return owner === "app" ? `app.volumes.${names[0]}` : `accessories.${names[0]}.volumes.${names[1]}`;
}
