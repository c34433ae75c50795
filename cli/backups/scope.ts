/** Which parts a backup or a restore covers, and why not the others. */

import { PARTS, type Part } from "../../agent/backups/format.ts";
import { HOLDERS } from "../../stacks/backups/contents.ts";
import { OWN_BACKUPS } from "../../stacks/components/store.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { Failure } from "../terminal/failure.ts";
import { type Manifest, type Only, partsOf, volumesOf } from "./manifest.ts";
import { type VolumeScope, volumesToCopy, volumesToRestore } from "./volume-scope.ts";

export interface Scope extends VolumeScope {
  readonly parts: Part[];
}

/** Why the environment does not keep a part on its host, if it does not. */
function absence(environment: Environment, part: Part): string | undefined {
  return HOLDERS[part].backup?.absence(environment);
}

export function backupScope(environment: Environment, only?: Only): Scope {
  const { volumes, notes } = volumesToCopy(environment, only?.volumes);
  const refused = only?.parts.map((part) => absence(environment, part)).find(Boolean);
  if (refused) throw new Failure(`${refused}. Take it out of --only.`);
  const absences = only ? [] : PARTS.flatMap((part) => absence(environment, part) ?? []);
  return {
    parts: (only?.parts ?? PARTS).filter((part) => !absence(environment, part)),
    volumes,
    notes: [
      ...absences.filter((reason) => reason.endsWith(OWN_BACKUPS)).map((reason) => `${reason}.`),
      ...notes,
    ],
  };
}

/** Queued jobs would run a second time in another environment, and mail the same customers or charge the same cards. */
export function holdsForeignJobs({ id }: Environment, manifest: Manifest, withJobs = false): boolean {
  return manifest.environment !== id && !withJobs;
}

export function restoreScope(
  environment: Environment,
  manifest: Manifest,
  only?: Only,
  withJobs = false,
): Scope {
  const { volumes, notes } = volumesToRestore(environment, volumesOf(manifest), only?.volumes);
  const held = partsOf(manifest);
  const obstacle = (part: Part) => {
    if (!held.includes(part)) return `The backup holds no ${part}`;
    if (part === "valkey" && !only && holdsForeignJobs(environment, manifest, withJobs))
      return `Valkey holds the queued jobs of ${manifest.environment}, which run here only if you pass --with-jobs`;
    const isForeign =
      part === "certificates" &&
      // Those of an edge with no app are its guests'.
      environment.app &&
      !manifest.parts.certificates?.domains.some((domain) => environment.domains.includes(domain));
    return (
      absence(environment, part) ??
      (isForeign ? "The backup's certificates are for other domains" : undefined)
    );
  };

  // Certificates can be issued again. Passing over a database in silence would look like success.
  const optional = ["certificates", ...(holdsForeignJobs(environment, manifest, withJobs) ? ["valkey"] : [])];
  const needed = only?.parts ?? held.filter((part) => !optional.includes(part));
  const blocked = needed.find(obstacle);
  if (blocked) throw new Failure(`${obstacle(blocked)}. Use --only to restore without ${blocked}.`);

  const parts = (only?.parts ?? held).filter((part) => !obstacle(part));
  if (parts.length + volumes.length === 0)
    throw new Failure(`${obstacle(held[0] ?? "certificates")}, so there is nothing to restore.`);
  const untouched = only
    ? []
    : PARTS.filter((part) => obstacle(part) && (held.includes(part) || !absence(environment, part)));
  return {
    parts,
    volumes,
    notes: [...untouched.map((part) => `${obstacle(part)}, so that part stays as it is.`), ...notes],
  };
}
