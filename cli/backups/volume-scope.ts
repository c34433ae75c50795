/** Which volumes a backup or a restore covers, and why not the others. */

import { PARTS } from "../../agent/backups/format.ts";
import { fileVolumesOf } from "../../stacks/components/index.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { Failure } from "../terminal/failure.ts";

export type Volume = ReturnType<typeof fileVolumesOf>[number];

export interface VolumeScope {
  readonly volumes: Volume[];
  readonly notes: string[];
}

const EVERY_VOLUME = "volumes";

export function volumesToCopy(environment: Environment, words?: readonly string[]): VolumeScope {
  const described = fileVolumesOf(environment);
  const named = namedBy(words, settingsOf(described), "The description");
  const wanted = described.filter(({ setting }) => named.includes(setting));
  return {
    volumes: wanted.filter(({ backup }) => backup),
    notes: wanted
      .filter(({ backup }) => !backup)
      .map(({ setting, holder }) => `${setting} is left out, because ${holder.setting}.backup is false.`),
  };
}

export function volumesToRestore(
  environment: Environment,
  held: readonly string[],
  words?: readonly string[],
): VolumeScope {
  const described = fileVolumesOf(environment);
  const named = namedBy(words, held, "The backup");
  const homeless = named.filter((setting) => !settingsOf(described).includes(setting));
  if (homeless.length > 0) {
    throw new Failure(
      `The backup holds ${homeless.join(" and ")}, which the description of ${environment.id} lacks. Nothing was changed. Add what is lacking and deploy, or use --only to restore without it.`,
    );
  }
  const isAllWanted = words?.includes(EVERY_VOLUME) ?? true;
  return {
    volumes: described.filter(({ setting }) => named.includes(setting)),
    notes: settingsOf(described)
      .filter((setting) => isAllWanted && !held.includes(setting))
      .map((setting) => `The backup holds no ${setting}, so that volume stays as it is.`),
  };
}

export const settingsOf = (volumes: readonly Volume[]) => volumes.map(({ setting }) => setting);

/** A word of `--only` is a volume's place in the description, or its name if no other has it. */
function namedBy(words: readonly string[] | undefined, settings: readonly string[], source: string) {
  return (words ?? [EVERY_VOLUME]).flatMap((word) => {
    if (word === EVERY_VOLUME) {
      if (words && settings.length === 0)
        throw new Failure(`${source} has no volumes. Take "${EVERY_VOLUME}" out of --only.`);
      return settings;
    }
    const meant = settings.filter((setting) => setting === word || setting.split(".").at(-1) === word);
    if (meant.length === 1) return meant;
    const choices = [...PARTS, ...(settings.length > 0 ? [EVERY_VOLUME, ...settings] : [])];
    throw new Failure(
      meant.length > 1
        ? `--only has "${word}", and several volumes have that name. Use: ${meant.join(", ")}.`
        : `--only has "${word}". ${source} has no such part or volume. Use: ${choices.join(", ")}.`,
    );
  });
}
