/** How two descriptions differ, in the product's terms. Each line is Markdown. */

import { exactly } from "../../../agent/text.ts";
import { connectionLimit } from "../../../stacks/components/edge.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { isObject } from "../../../stacks/terraform/templates.ts";
import { type Difference, differences } from "../differences.ts";
import { extensionChanges } from "./extensions.ts";
import { denyChanges, direction, limitChanges } from "./limits.ts";
import { code } from "./markdown.ts";
import { partChanges } from "./parts.ts";
import { routeChanges } from "./routes.ts";

const FLOOD_TITLES: Readonly<Record<string, [title: string, unit: string]>> = {
  perSecond: ["flood limit", "requests a second"],
  burst: ["flood burst", "requests"],
  inFlight: ["in-flight limit", "requests at once"],
  connections: ["connection limit", "connections at once"],
};
/** Derived from other settings, or told in their own way. */
const UNTOLD = /^(limits|redirects|basicAuth|url|id|join|preview|isDev|postgres\.extensions)(\.|$)/;

const REMARKS: Readonly<Record<string, string>> = {
  "tls=false": "traffic is no longer encrypted",
  "allowDataLoss=true": "a deploy or a destroy may now remove data volumes",
  "noindex=true": "search engines are asked to list nothing of the site",
  "noindex=false": "search engines may list the site",
  "app.readOnly=false": "looser",
  "app.outbound=true": "the app can now reach the internet",
  "app.outbound=false": "the app can no longer reach the internet",
  "app.limiter=false":
    "looser; only the edge's flood limits stay in force, with no limit on sign-ins, accounts, writes or API keys and no lockout",
  "app.limiter=true": "stricter; the limiter's rules come into force, if the image runs it",
  "app.watch=false": "looser; a release that fails its requests is no longer undone",
  "app.stopFirst=true": "requests fail during every release",
  "accessories.*.readOnly=false": "looser",
  "accessories.*.outbound=true": "it can now reach the internet",
  "accessories.*.stores=true": "it can now reach Valkey and Postgres",
  "accessories.*.backup=false": "its volumes are no longer backed up",
};

export function describeChanges(
  before: Environment | undefined,
  after: Environment,
  mask: (text: string) => string,
): string[] {
  const parts = partChanges(before, after);
  const extensions = [...extensionChanges(before, after)];
  if (!before) return [...parts.values(), ...extensions].map(mask);
  const losesOrGains = !before.app !== !after.app;
  const isOfApp = ([section = ""]: readonly string[]) => /^(app|valkey|postgres)$/.test(section);
  const isSet = [before, after].some(({ flood }) => flood.connections);
  const told = (each: Environment) =>
    isSet ? { ...each, flood: { ...each.flood, connections: connectionLimit(each) } } : each;
  const others = differences(told(before), told(after)).filter(
    ({ path }) =>
      !UNTOLD.test(path.join(".")) && !parts.has(path.join(".")) && !(losesOrGains && isOfApp(path)),
  );
  return [
    ...(losesOrGains ? [after.app ? "it gets an app" : "the app and its stores are removed"] : []),
    ...(after.app?.limiter ? limitChanges : denyChanges)(before.limits, after.limits),
    ...routeChanges(before, after).map(mask),
    ...[...parts.values()].map(mask),
    ...extensions,
    ...others.map((change) => sentence(change, mask)),
  ];
}

function sentence({ path, before, after }: Difference, mask: (text: string) => string): string {
  const [section, key = ""] = path;
  const flood = section === "flood" ? FLOOD_TITLES[key] : undefined;
  if (flood)
    return `${flood[0]} ${before} → ${after} ${flood[1]}: ${direction(Number(after) > Number(before))}`;
  if (section === "waivers") return "the waivers change";

  const name = path.join(".").replace(/^domains$/, "domain");
  const shown = (value: unknown) => {
    if (value === undefined) return "not set";
    if (isObject(value) && typeof value.from === "string") return `the value of ${code(value.from)}`;
    if (typeof value === "number")
      return /([Tt]imeout|hsts|watch)$/.test(name)
        ? exactly(value)
        : `${value}${name.endsWith("Mb") ? " MB" : ""}`;
    return code(mask(typeof value === "string" ? value : JSON.stringify(value)));
  };
  // A variable that is made a secret, or dropped, may have been one all along.
  const general = name.replace(/^accessories\.[^.]+/, "accessories.*");
  if (
    /^(app|accessories\.\*)\.env\./.test(general) &&
    typeof before === "string" &&
    typeof after !== "string"
  )
    return `${code(name)} ${after === undefined ? "is removed" : `becomes ${shown(after)}`}`;
  if (name === "allowDataLoss" && Array.isArray(after))
    return `${code(name)} ${shown(before)} → ${shown(after)}: a deploy may now lose these without asking`;
  const remark = REMARKS[`${general}=${after}`];
  return `${code(name)} ${shown(before)} → ${shown(after)}${remark ? `: ${remark}` : ""}`;
}
