/** A domain is a host name, or a wildcard: `*.example.com` stands for exactly one label, as in a certificate. */

export const isWildcard = (domain: string) => domain.startsWith("*.");

/** `example.com` of `*.example.com`. */
export const baseOf = (wildcard: string) => wildcard.slice("*.".length);

/** Whether requests for the one reach the other. */
export function isServedBy(name: string, domain: string): boolean {
  return name === domain || name.replace(/^[^.]+/, "*") === domain;
}

/** A host that the domain stands for, to ask for its certificate or send it a request. */
export const hostUnder = (domain: string) => domain.replace(/^\*/, "firsthop-probe");

/**
 * Only the latest Traefik 3 takes a wildcard in Host. Both matchers get the host in lower case and without its port,
 * and Host ignores a last dot.
 */
export function hostRule(domain: string): string {
  if (!isWildcard(domain)) return `Host(\`${domain}\`)`;
  return `HostRegexp(\`^[a-z0-9_-]+[.]${baseOf(domain).replaceAll(".", "[.]")}[.]?$\`)`;
}
