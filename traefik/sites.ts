/** Who may be served by one Traefik: the environment that owns it, and its guests. */
import { ASSETS_SINCE } from "./assets.ts";
import { isServedBy, isWildcard } from "./hosts.ts";

/** What an edge does, of all that only a restart can change. */
export interface EdgeCapabilities {
  readonly https: boolean;
  readonly acme: boolean;
  readonly dns: boolean;
  /** Whether it is new enough for the routes of `app.assets`. */
  readonly assets?: boolean;
  readonly ports: { readonly http: number; readonly https: number };
}

/** An environment's claim on an edge. */
export interface Site {
  readonly name: string;
  readonly id: string;
  readonly domains: readonly string[];
  /** Absent for the owner. */
  readonly needs?: EdgeCapabilities;
  /** The names in its own certificate. Traefik serves that to any site that they cover. */
  readonly certificateNames?: readonly string[];
}

export const isGuest = (site: Site) => site.needs !== undefined;

export const describeSite = ({ id, name }: Site) => `${name} (the environment "${id}")`;

/** Why the site cannot be served beside the others, as sentences. */
export function clashesWith(site: Site, sites: readonly Site[]): string[] {
  return sites
    .filter(({ name }) => name !== site.name)
    .flatMap((other) => {
      const taken = sharedDomains(site.domains, other.domains).map(
        ([own, theirs]) =>
          `${own} is taken: ${describeSite(other)} serves ${own === theirs ? "it" : theirs} on this edge. Use another domain, or take it out of that environment first.`,
      );
      const shadowed = [site, other].flatMap((holder, index) => {
        const victim = index === 0 ? other : site;
        return overshadowed(holder, victim).map(
          (domain) =>
            `The own certificate of ${describeSite(holder)} covers ${domain}, so Traefik would serve it for ${describeSite(victim)} too. Give both that certificate, or use one without that name.`,
        );
      });
      return taken.length > 0 ? taken : shadowed;
    });
}

/** The pairs that one request could match both of. */
export function sharedDomains(own: readonly string[], theirs: readonly string[]): [string, string][] {
  return own.flatMap((one) =>
    theirs
      .filter((other) => isServedBy(one, other) || isServedBy(other, one))
      .map((other): [string, string] => [one, other]),
  );
}

/** Traefik prefers an exact name to a wildcard, and orders no certificate for a name that it has one for. */
function overshadowed(holder: Site, victim: Site): string[] {
  const covers = ({ certificateNames = [] }: Site, domain: string) =>
    certificateNames.some((name) => isServedBy(domain, name));
  if (victim.needs?.https === false) return [];
  // Two sites that share a certificate renew it one after the other.
  const own = holder.domains.length > 0 ? holder.domains : (holder.certificateNames ?? []);
  if (own.some((domain) => covers(victim, domain))) return [];
  const names = ({ certificateNames = [] }: Site, domain: string) => certificateNames.includes(domain);
  return victim.domains.filter(
    (domain) =>
      covers(holder, domain) && (names(holder, domain) || isWildcard(domain) || !names(victim, domain)),
  );
}

/** What a guest needs and the edge lacks, with the owner's setting that gives it. */
export function unmetNeeds(needs: EdgeCapabilities, capabilities: EdgeCapabilities): string[] {
  if (needs.https && !capabilities.https) return ["HTTPS (tls)"];
  if (needs.acme && !capabilities.acme) return ['certificates by ACME (tls.certificate "acme")'];
  if (needs.assets && !capabilities.assets)
    return [`Traefik ${ASSETS_SINCE.join(".")} or later for app.assets (edge.image)`];
  return needs.dns && !capabilities.dns ? ["the DNS challenge for a wildcard (tls.dns)"] : [];
}

/** A guest's URL has its own `ports` in it. */
export function hasPortsOf({ https, ports }: EdgeCapabilities, capabilities: EdgeCapabilities): boolean {
  return https ? ports.https === capabilities.ports.https : ports.http === capabilities.ports.http;
}

/** Of a running Traefik, from its flags and the host's ports. Undefined for one whose metrics any guest could read. */
export function capabilitiesIn(
  flags: readonly string[],
  ports: EdgeCapabilities["ports"],
): EdgeCapabilities | undefined {
  const has = (text: string) => flags.some((flag) => flag.includes(text));
  if (!has(".manualRouting=true")) return undefined;
  return {
    https: has(".websecure."),
    acme: has("--certificatesResolvers."),
    dns: has(".dnsChallenge."),
    ports,
  };
}
