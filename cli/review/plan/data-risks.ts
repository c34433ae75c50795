/** How a deploy endangers data. Each text is Markdown. */

import { STATE_MOUNT } from "../../../stacks/backups/agent.ts";
import { pipesVolume } from "../../../stacks/backups/pause.ts";
import { fileVolumesOf, KINDS } from "../../../stacks/components/index.ts";
import { type DataRisk, mayLose } from "../../../stacks/description/data-loss.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { dockerName, FILE_VOLUMES } from "../../../stacks/names.ts";
import type { Stack } from "../../project/project.ts";
import type { Deployed } from "../../project/terraform/deployed.ts";
import type { FoundState } from "../../state/find.ts";
import { readLastDeploy } from "../../state/last-deploy.ts";
import { code } from "./markdown.ts";

/** Of a volume that Terraform would delete or replace, by its resource's name. */
export function volumeRisks(key: string, environment: Environment, before = environment): DataRisk[] {
  const all = KINDS.flatMap(({ volumes }) => [environment, before].flatMap((each) => volumes?.(each) ?? []));
  const { isDisposable, guardedAs } = all.find((each) => each.key === key) ?? {};
  // A state of 0.2.0 has volumes of named pipes for the stores too.
  if (isDisposable || key.startsWith(pipesVolume(""))) return [];
  // The description's own risks tell of these.
  if ([FILE_VOLUMES, "secret_files", STATE_MOUNT.volume].includes(key)) return [];
  return [deletion(guardedAs ?? key, guardedAs !== undefined && !mayLose(environment, guardedAs))];
}

/** The volumes that are removed or renamed, or whose environment is. With no `after`, all of them. */
export function lostFiles(before: Environment, after?: Environment): DataRisk[] {
  const kept = after ? fileVolumesOf(after).map(({ key }) => dockerName(after, key)) : [];
  return fileVolumesOf(before)
    .filter(({ key }) => !kept.includes(dockerName(before, key)))
    .map(({ setting }) => ({
      ...deletion(setting, after !== undefined && !mayLose(after, setting)),
      isSilent: true,
    }));
}

function deletion(name: string, isGuarded: boolean): DataRisk {
  const guard = isGuarded ? "; the deploy refuses unless `allowDataLoss` is set" : "";
  return { name, text: `the volume ${code(name)} would be DELETED${guard}` };
}

const OTHER_ENGINE = { name: "engine", text: "the engine changes, and no data moves with it" };

/** Those that the two descriptions show. */
export function describedRisks(before: Environment, after: Environment): DataRisk[] {
  return [
    ...lostFiles(before, after),
    ...(before.engine === after.engine ? [] : [OTHER_ENGINE]),
    ...KINDS.flatMap((kind) => [...(kind.dataRisks?.(before, after) ?? [])]),
  ];
}

/** Any checkout can open a state on the host, so what this one has deployed before must tell these two. */
export function checkoutRisks(
  stack: Required<Stack>,
  { source }: FoundState,
  deployed?: Deployed,
): DataRisk[] {
  const { backend, domains, engine, name } = stack.environment;
  const last = readLastDeploy(stack);
  if (!deployed) return last && last.engine !== engine ? [OTHER_ENGINE] : [];
  const theirs = deployed.environment.domains;
  if (last || source || backend || theirs.length === 0 || domains.some((each) => theirs.includes(each)))
    return [];
  const text = `${code(name)} serves ${code(theirs.join(", "))} on this host, and this checkout has never deployed it. If that is another project's, give this one another \`name\`, or its app would get that one's data`;
  return [{ name: "domain", text, isSilent: true }];
}
