/** `firsthop plan`'s review, as few lines of plain text. */
import { componentsOf, isTask } from "../../stacks/components/index.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { type Review, summary } from "../review/plan/render.ts";
import type { ResourceChange } from "../review/plan/resources.ts";
import { printable } from "../terminal/text.ts";

const LABEL_WIDTH = 18;

export function summaryOf(review: Review, environment: Environment): string[] {
  const { isNew, changes, resources } = review;
  const own = resources.filter(({ address }) => !/^(docker_\w+|terraform_data)\./.test(address));
  const others = labelled("Other resources", own.map(describe));
  const dataAtRisk = labelled("Data at risk", review.dataAtRisk);
  if (isNew)
    return [
      ...arrival(environment),
      ...dataAtRisk,
      ...labelled("Restarts", together(review.restarts.filter((line) => line.includes(": ")))),
      ...labelled("With", changes),
      ...others,
    ].map(printable);
  return [
    `Plan for ${environment.id}. ${summary(review).replaceAll("**", "")}`,
    ...review.cuts.map((line) => `  ${line}`),
    ...dataAtRisk,
    ...labelled("Changes", [...changes, ...unwritten(review)]),
    ...labelled("Restarts", together(review.restarts)),
    ...labelled("Requests at risk", review.requestsAtRisk),
    ...others,
  ].map(printable);
}

export function destroySummaryOf(
  { environment, resources, dataAtRisk }: Review,
  previews: readonly string[],
): string[] {
  const going = Map.groupBy(
    resources.filter(({ address }) => !/^(docker_image|terraform_data)\./.test(address)),
    ({ address }) => address.replace(/\..*/, ""),
  );
  const lines = [...going].map(([type, all]) => {
    const names = new Set(all.map(({ address }) => address.slice(type.length + 1).replace(/\[\d+\]$/, "")));
    return `${type.replace(/^docker_(.*)/, "$1s")}: ${[...names].sort().join(", ")}`;
  });
  return [
    `Plan for ${environment}. All of it is removed, and the site goes down.`,
    ...labelled("Data at risk", dataAtRisk),
    ...labelled("Removed", [
      ...lines,
      ...(previews.length > 0 ? [`previews, with their data: ${previews.join(", ")}`] : []),
    ]),
  ].map(printable);
}

function arrival(environment: Environment): string[] {
  const { id, engine, join, name } = environment;
  const url = environment.app ? environment.url : `the environments that have edge: { join: "${name}" }`;
  const lasting = componentsOf(environment).filter(({ kind }) => !isTask(kind.role) && !kind.isHelper);
  const parts = lasting.map(({ name, replicas }) => (replicas > 1 ? `${name} × ${replicas}` : name));
  return [
    `Plan for ${id}: the whole environment is new.`,
    ...labelled("Engine", [engine ?? "the one that `docker` uses"]),
    ...labelled("Serves", [join ? `${url}, through the Traefik of ${join}` : url]),
    ...labelled("Runs", [parts.join(", ")]),
  ];
}

/** What changes although no setting does. */
function unwritten({ changes, resources }: Review): string[] {
  const runs = (step: string) =>
    resources.some(({ address, action }) => address === `terraform_data.${step}` && action !== "delete");
  if (runs("build")) return ["the image is built anew"];
  if (runs("send")) return ["the image is sent from this machine"];
  if (changes.length > 0) return [];
  return ["no setting: an image, an override or a new firsthop; --verbose has the detail"];
}

const describe = ({ address, action }: ResourceChange) => `${address}: ${action}`;

function labelled(label: string, lines: readonly string[]): string[] {
  return lines.map((line, index) => `  ${(index === 0 ? label : "").padEnd(LABEL_WIDTH)}${line}`);
}

/** One line for all the parts that restart in the same way. */
function together(restarts: readonly string[]): string[] {
  const parts = new Map<string, string[]>();
  for (const line of restarts) {
    const [part = "", how = ""] = line.split(/(?=: )(.*)/);
    parts.set(how || line, [...(parts.get(how) ?? []), how ? part : ""]);
  }
  return [...parts].map(([how, names]) => names.join(", ") + how);
}
