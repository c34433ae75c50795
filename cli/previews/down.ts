import type { Environment } from "../../stacks/description/environment.ts";
import { previewDomain } from "../../stacks/previews/description.ts";
import { previewBackend, previewKey, previewName } from "../../stacks/previews/identity.ts";
import { connectHost, type Host } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { Register } from "../host/sites/register.ts";
import { checkPreviewId, withBackendAlone } from "../project/project.ts";
import { startStage } from "../ship/progress.ts";
import type { Session } from "../ship/session.ts";
import { confirm } from "../terminal/confirm.ts";
import { Failure } from "../terminal/failure.ts";
import { parentStack } from "./parent.ts";
import { givePlaceBack } from "./places.ts";
import { hasResources, removeResources } from "./resources.ts";
import { readWhereabouts, removeFiles, removeState } from "./state.ts";

/** The state goes after all that it names, so one that is cut short can be run again. */
export async function down(session: Session, of: string, id: string) {
  const { root, tell, options } = session;
  const { stack, host, isKnown } = await session.planning(find(root, of, id));
  await session.interruption.unless(confirm(`Remove the preview ${stack.id}, with its data?`, options));

  const end = startStage(tell, "Remove everything");
  const removal = withLock(host.docker, host, "deploy", async (lock) => {
    const wasThere = isKnown || (await hasResources(host));
    await removeResources(host, lock.id);
    await removeState(stack);
    return (await givePlaceBack(host)) || wasThere;
  });
  const stopped = new Promise<never>((_, reject) => {
    const leave = () => reject(new Failure("Interrupted. Run it again to remove the rest."));
    session.interruption.during(removal, leave).catch(() => {});
  });
  const changed = await Promise.race([removal, stopped]).catch((error) => {
    end(false);
    throw error;
  });
  end(true);
  removeFiles(root, stack);
  return {
    changed,
    text: changed ? `The preview ${stack.id} is removed` : `There is no preview ${stack.id}`,
  };
}

async function find(root: string, of: string, id: string) {
  checkPreviewId(id);
  const described = await parentStack(root, of);
  const parent = described.environment;
  const environment: Environment = {
    ...parent,
    id: previewKey(of, id),
    name: previewName(parent.name, id),
    join: parent.join ?? parent.name,
    backend: previewBackend(parent, id),
    swarm: undefined,
  };
  const stack = withBackendAlone(root, described, environment);
  // The environment may have taken another name or engine since.
  const known = await readWhereabouts(stack);
  const host = await connectHost({ ...environment, ...known }, root);
  if (!known) await refuseAnothers(host, parent, id);
  return { stack, host, isKnown: known !== undefined };
}

/** Two projects may give their environments one name. With no state to go by, the domain must be this project's. */
async function refuseAnothers(host: Host, { name, join, previews }: Environment, id: string): Promise<void> {
  const register = await Register.of(host.docker, host, join ?? name);
  const site = (await register?.sites())?.find((each) => each.name === host.owner.name);
  if (!site || (previews && site.domains.includes(previewDomain(previews, id)))) return;
  throw new Failure(
    `The host has a preview ${site.id} at ${site.domains.join(", ")}, which neither this state nor previews.domain knows, so nothing was removed. Run this in the project that made it, or set previews.domain to match.`,
  );
}
