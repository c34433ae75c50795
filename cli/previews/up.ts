import type { Preview } from "../../stacks/previews/settings.ts";
import { generatedSecretNames, madeUpSecretNames, randomSecretNames } from "../../stacks/secrets/names.ts";
import { connectHost, type Host } from "../host/host.ts";
import { checkCanJoinEdge } from "../host/sites/joining.ts";
import { contextFor, type Stack } from "../project/project.ts";
import { readDeployed } from "../project/terraform/deployed.ts";
import { deployJob } from "../ship/deploy.ts";
import type { Session } from "../ship/session.ts";
import { Shipment } from "../ship/ship.ts";
import { makeWorkspace } from "../state/backend.ts";
import { pullState } from "../state/find.ts";
import { readHostRecord } from "../state/host-record.ts";
import { Failure, Unfinished } from "../terminal/failure.ts";
import { refuseAnothers } from "./ownership.ts";
import { parentStack } from "./parent.ts";
import { givePlaceBack, takePlace } from "./places.ts";
import { hasResources } from "./resources.ts";
import { readWhereabouts, removeState } from "./state.ts";

/** The first deploy of a preview, or its next release. */
export async function up(session: Session, id: string) {
  const stack = await session.synthesize(id, contextFor(id));
  const { environment } = stack;
  const { url } = environment;
  const preview = environment.preview as Preview;
  session.heed(stack);
  const { host, isNew } = await session.interruption.unless(look(session, stack, preview));
  const hasNewPlace = await takePlace(host, preview);
  try {
    await makeWorkspace(stack);
    if (isNew) tellOfSecrets(session, stack);
    const changed = await new Shipment(session, stack, deployJob(stack)).run();
    return { changed, url, text: `The preview ${id} is ${changed ? "up" : "up to date"}: ${url}` };
  } catch (error) {
    if (error instanceof Unfinished)
      throw new Unfinished(
        error.message,
        `${error.servingStatus} It keeps its place until ${downCommand(preview)}.`,
      );
    if (isNew && hasNewPlace && !(await hasResources(host))) {
      await removeState(stack);
      await givePlaceBack(host);
    }
    throw error;
  }
}

/** Refuses what it can while nothing has been made. */
async function look(
  session: Session,
  stack: Required<Stack>,
  preview: Preview,
): Promise<{ host: Host; isNew: boolean }> {
  const [host, known] = await Promise.all([
    connectHost(stack.environment, session.root),
    readWhereabouts(stack),
  ]);
  await checkCanJoinEdge(host.docker, host);
  // Any project can open a state on the host. The environment's own description is read only if the domain is in doubt.
  const recorded = stack.environment.backend ? undefined : readDeployed(await pullState(stack))?.environment;
  if (recorded && recorded.url !== stack.environment.url)
    await refuseAnothers(host, (await parentStack(session.root, preview.of.id)).environment, preview.id);
  // A record on the host shows that the resources are those of an `up` that was killed.
  const isOwn = !stack.environment.backend && (await readHostRecord(host.docker, host));
  if (!known && !isOwn && (await hasResources(host))) {
    throw new Failure(
      `The preview ${stack.id} is on the host, and its state, which has its passwords, is empty here. If it is coming up elsewhere, wait for that. Otherwise use the backend that made it, or run ${downCommand(preview)} first.`,
    );
  }
  return { host, isNew: !known };
}

function tellOfSecrets({ tell }: Session, { environment }: Required<Stack>): void {
  const anyValueFits = [...randomSecretNames(environment), ...generatedSecretNames(environment)];
  const names = madeUpSecretNames(environment).filter((name) => !anyValueFits.includes(name));
  if (names.length > 0)
    tell({ event: "notice", text: `Made up, as previews.secrets does not list them: ${names.join(", ")}.` });
}

const downCommand = ({ of, id }: Preview) => `"firsthop preview down ${of.id} ${id}"`;
