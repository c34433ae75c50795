import { isServedBy, isWildcard } from "../../traefik/hosts.ts";
import type { Problem } from "./problems.ts";
import type { Environment } from "./schema.ts";

export function* redirectConflicts(environment: Environment): Generator<Problem> {
  for (const [source, target] of Object.entries(environment.redirects)) {
    const message = sourceFault(source, environment) ?? targetFault(target, environment);
    if (message) yield { path: `redirects.${source}`, message };
  }
}

/** One name may be taken out of a wildcard domain, but a redirect would win over all that it covers. */
function sourceFault(source: string, { domains, redirects }: Environment): string | undefined {
  const domain = domains.find((each) => isServedBy(each, source));
  if (domain === source)
    return `"${source}" is in domain too, and a name either serves the app or redirects. Take it out of one.`;
  const covered =
    domain ?? Object.keys(redirects).find((each) => each !== source && isServedBy(each, source));
  return covered && `"${source}" covers ${covered}, which has a route of its own. Name each host instead.`;
}

function targetFault(target: string, { app, domains, redirects }: Environment): string | undefined {
  const otherwise = app ? "Set domain first." : "Name the host that serves the site.";
  const fix = domains[0] ? `Name one that serves the app, such as "${domains[0]}".` : otherwise;
  if (isWildcard(target)) return `"${target}" is a wildcard, and a redirect leads to one host. ${fix}`;
  if (Object.hasOwn(redirects, target)) return `"${target}" is itself redirected. ${fix}`;
  // Browsers keep a permanent redirect, so a slip of the pen must not send them to a stranger.
  if (app && !domains.some((domain) => isServedBy(target, domain)))
    return `"${target}" is not a domain of this environment. ${fix}`;
  return undefined;
}
