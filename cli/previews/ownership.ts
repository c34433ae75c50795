import type { Environment } from "../../stacks/description/environment.ts";
import { previewDomain } from "../../stacks/previews/description.ts";
import type { Host } from "../host/host.ts";
import { Register } from "../host/sites/register.ts";
import { Failure } from "../terminal/failure.ts";

/** Two projects may give their environments one name. So a preview's domain, or its environment's, must be this project's. */
export async function refuseAnothers(host: Host, parent: Environment, id: string): Promise<void> {
  const { name, join, previews, domains } = parent;
  const sites = (await (await Register.of(host.docker, host, join ?? name))?.sites()) ?? [];
  const serves = (owner: string, wanted: readonly string[]) =>
    sites.some((site) => site.name === owner && site.domains.some((domain) => wanted.includes(domain)));
  const preview = sites.find((site) => site.name === host.owner.name);
  if (!preview || serves(name, domains) || (previews && serves(preview.name, [previewDomain(previews, id)])))
    return;
  throw new Failure(
    `The host has a preview ${preview.id} at ${preview.domains.join(", ")}, which seems to be another project's, so nothing was changed. Run this in the project that made it, or set previews.domain to match.`,
  );
}
