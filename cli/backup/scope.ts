/** Which parts a backup or a restore covers, and why not the others. */
import type { Environment } from "../../stacks/description/environment.ts";
import { Failure } from "../terminal/failure.ts";
import { type Manifest, PARTS, type Part, partsOf } from "./manifest.ts";

export interface Scope {
  readonly parts: Part[];
  readonly notes: string[];
}

/** Why the environment does not keep a part on its host, if it does not. */
function absence({ id, valkey, postgres, tls }: Environment, part: Part): string | undefined {
  if (part === "valkey" && valkey === "external")
    return `${id} uses an external Valkey, which needs backups of its own`;
  if (part === "postgres" && postgres === "external")
    return `${id} uses an external Postgres, which needs backups of its own`;
  if (part === "postgres" && postgres === false) return `${id} has no Postgres`;
  if (part === "certificates" && (tls === false || tls.certificate !== "acme"))
    return `${id} gets no certificates by ACME`;
  return undefined;
}

export function backupScope(environment: Environment, only?: readonly Part[]): Scope {
  const refused = only?.map((part) => absence(environment, part)).find(Boolean);
  if (refused) throw new Failure(`${refused}. Take it out of --only.`);
  const external = (["valkey", "postgres"] as const).filter(
    (part) => !only && environment[part] === "external",
  );
  return {
    parts: (only ?? PARTS).filter((part) => !absence(environment, part)),
    notes: external.map((part) => `${absence(environment, part)}.`),
  };
}

export function restoreScope(environment: Environment, manifest: Manifest, only?: readonly Part[]): Scope {
  if (environment.swarm) {
    throw new Failure(
      `A restore stops the app on every node, which it cannot do on a swarm. Nothing was changed. Deploy ${environment.id} without the swarm setting, restore, and put the setting back.`,
    );
  }
  const held = partsOf(manifest);
  const obstacle = (part: Part) => {
    if (!held.includes(part)) return `The backup holds no ${part}`;
    const isForeign =
      part === "certificates" &&
      !manifest.parts.certificates?.domains.some((domain) => environment.domains.includes(domain));
    return (
      absence(environment, part) ??
      (isForeign ? "The backup's certificates are for other domains" : undefined)
    );
  };

  // Certificates can be issued again. Passing over a database in silence would look like success.
  const needed = only ?? held.filter((part) => part !== "certificates");
  const blocked = needed.find(obstacle);
  if (blocked) throw new Failure(`${obstacle(blocked)}. Use --only to restore without ${blocked}.`);

  const parts = (only ?? held).filter((part) => !obstacle(part));
  if (parts.length === 0) throw new Failure(`${obstacle("certificates")}, so there is nothing to restore.`);
  const untouched = only
    ? []
    : PARTS.filter((part) => obstacle(part) && (held.includes(part) || !absence(environment, part)));
  return { parts, notes: untouched.map((part) => `${obstacle(part)}, so that part stays as it is.`) };
}
