/** The accessories, volumes, schedules and backups that come and go, in plain words. Each line is Markdown. */

import { exactly } from "../../../agent/text.ts";
import type { Component } from "../../../stacks/components/component.ts";
import { componentsOf, fileVolumesOf } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { references } from "../../../stacks/terraform/templates.ts";
import { code } from "./markdown.ts";

/** Sentences by setting, for each part that only one of the two has. */
export function partChanges(before: Environment | undefined, after: Environment): Map<string, string> {
  const [had, has] = [before ? partsOf(before) : new Map<string, Part>(), partsOf(after)];
  const only = (these: typeof has, those: typeof has) =>
    [...these].filter(([setting]) => !those.has(setting));
  return new Map([
    ...only(has, had).map(([setting, { title, words }]) => [setting, `a new ${title}: ${words}`] as const),
    ...only(had, has).map(([setting, { title }]) => [setting, `the ${title} is removed`] as const),
  ]);
}

interface Part {
  readonly title: string;
  readonly words: string;
}

function partsOf(environment: Environment): Map<string, Part> {
  const foreign = componentsOf(environment).filter(({ kind }) => kind.isForeign);
  return new Map([
    ...foreign.map((each): [string, Part] => [
      each.setting,
      { title: `${each.kind.role} ${code(each.workload.alias ?? "")}`, words: describe(each, environment) },
    ]),
    ...Object.entries(environment.schedules).map(([name, { command, timeout }]): [string, Part] => [
      `schedules.${name}`,
      {
        title: `schedule ${code(name)}`,
        words: `it runs ${code(command.join(" "))} in the app's image, for up to ${exactly(timeout)}`,
      },
    ]),
    ...backupsOf(environment),
    ...fileVolumesOf(environment).map(({ setting, path, backup }): [string, Part] => [
      setting,
      {
        title: `volume ${code(setting)}`,
        words: `${code(path)} is kept across deploys, and is ${backup ? "in backups" : "in NO backup"}`,
      },
    ]),
  ]);
}

function backupsOf({ backups }: Environment): [string, Part][] {
  if (!backups) return [];
  const { cron, repository, keep } = backups;
  const kept = Object.entries(keep).flatMap(([period, count]) => (count > 0 ? [`${count} ${period}`] : []));
  const words = `at ${code(cron)} in UTC, on the host${repository ? ` and, encrypted, in ${code(repository)}` : " alone"}, keeping ${kept.join(", ")}`;
  return [["backups", { title: "schedule of backups", words }]];
}

function describe({ image = "", workload }: Component, { accessories }: Environment): string {
  const { alias = "", networks, user, readOnly, capabilities = [], env } = workload;
  const port = accessories[alias]?.port;
  const secrets = [...new Set(references(env))].map((name) => code(name.replace("local.secret_", "")));
  const can = (network: (typeof networks)[number]) => (networks.includes(network) ? "can" : "cannot");
  const looser = [
    ...(/^(0|root)(:|$)/.test(user) ? ["runs as root"] : []),
    ...(readOnly ? [] : ["can write to its root file system"]),
    ...(capabilities.length > 0 ? [`keeps ${capabilities.join(", ")}`] : []),
  ];
  return [
    `${code(image)}, which the app reaches as ${code(port ? `${alias}:${port}` : alias)} and which is never published`,
    `It gets ${secrets.length > 0 ? `the secret${secrets.length > 1 ? "s" : ""} ${secrets.join(", ")}` : "no secrets"}`,
    `It ${can("data")} reach Valkey and Postgres, and ${can("outbound")} reach the internet`,
    ...(looser.length > 0 ? [`Looser than by default: it ${looser.join(", ")}`] : []),
  ].join(". ");
}
