/** Whether an image can take over a database. */
import { OLDEST_MAJOR } from "./config.ts";
import type { InstalledExtension } from "./extensions.ts";

export interface ImageFacts {
  readonly major: number;
  /** Its `postgres` user's, as `70:70`. */
  readonly ids: string;
  readonly extensions: readonly string[];
}

/** One major version's data on the volume. */
export interface DataFolder {
  readonly name: string;
  readonly major: number;
  readonly uid: string;
  /** Whether an upgrade by hand left it behind. */
  readonly isRetired: boolean;
}

export interface Wanted {
  readonly image: string;
  /** Default: the image's major. */
  readonly folder?: number;
  readonly extensions: readonly string[];
}

export interface Found {
  readonly image: ImageFacts;
  readonly folders: readonly DataFolder[];
  /** Known only while a server answers. */
  readonly installed: readonly InstalledExtension[];
}

export const folderFor = ({ folder }: Wanted, { major }: ImageFacts) => String(folder ?? major);

/** Retired data is passed over, unless it is in the server's own folder or the volume has no other. */
export function foldersInUse(folders: readonly DataFolder[], own?: string): readonly DataFolder[] {
  const inUse = folders.filter(({ name, isRetired }) => !isRetired || name === own);
  return inUse.length > 0 ? inUse : folders;
}

export const upgradeCommand = (id: string, from: number, to: number) =>
  `firsthop db upgrade ${id}${to < from ? " --undo" : ""}`;

/** `id` is the environment's. */
export function* obstacles(
  id: string,
  wanted: Wanted,
  { image, folders, installed }: Found,
): Generator<string> {
  if (image.major < OLDEST_MAJOR) {
    yield `${wanted.image} is Postgres ${image.major}, and firsthop supports ${OLDEST_MAJOR} and later. Change postgres.image.`;
    return;
  }
  const own = folders.find(({ name }) => name === folderFor(wanted, image));
  const other = foldersInUse(folders, own?.name).find(
    (each) => each.major !== image.major || (own && each !== own),
  );
  if (other) {
    yield `The volume holds the data of Postgres ${other.major}, in its folder ${other.name}, which ${wanted.image} (Postgres ${image.major}) cannot take over. Keep to that major version, or run "${upgradeCommand(id, other.major, image.major)}".`;
  }
  const has = (name: string) => image.extensions.includes(name);
  for (const name of wanted.extensions.filter((each) => !has(each))) {
    yield `${wanted.image} has no extension "${name}". Name an image that has it in postgres.image, or take it out of postgres.extensions.`;
  }
  for (const { name, isUsed, isPreloaded } of installed) {
    if (!isUsed || wanted.extensions.includes(name)) continue;
    if (!has(name))
      yield `The database has tables or functions that need the extension "${name}", and ${wanted.image} lacks it. Name an image that has it, or drop them and the extension first.`;
    else if (isPreloaded)
      yield `The database has tables or views that need the extension "${name}", which works only while it is in postgres.extensions. Put it back, or drop them and the extension first.`;
  }
}

/** Extensions that nothing is built on, and that the image lacks. */
export function* warnings(wanted: Wanted, { image, installed }: Found): Generator<string> {
  for (const { name } of installed.filter((each) => !image.extensions.includes(each.name))) {
    yield `the database has the extension "${name}", and ${wanted.image} lacks it. Backups cannot be restored on this image until you run DROP EXTENSION "${name}" in "firsthop exec <environment> postgres".`;
  }
}
