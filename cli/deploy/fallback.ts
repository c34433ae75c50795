/** A server stops before its successor starts. If that one does not, the old one is brought back. */

import { componentsOf, isServer } from "../../stacks/components/index.ts";
import { STORE } from "../../stacks/components/store.ts";
import { dockerName } from "../../stacks/names.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { without } from "../review/differences.ts";
import { reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";

/** Before any server is removed. */
export async function rememberServers({
  environment,
  fallbacks,
  runtime,
  unitsBefore,
}: Deploy): Promise<void> {
  const staying = componentsOf(environment).map(({ name }) => dockerName(environment, name));
  const running = unitsBefore.filter(
    ({ name, role, addresses }) => isServer(role) && staying.includes(name) && addresses.length > 0,
  );
  await Promise.all(running.map(async ({ name }) => fallbacks.set(name, await runtime.snapshot(name))));
}

/** For a step that gives a server's files to its successor's user. `giveBack` runs while neither is running. */
export function beforeFallback(
  { fallbacks, runtime }: Deploy,
  name: string,
  giveBack: () => Promise<unknown>,
): void {
  const restore = fallbacks.get(name);
  if (!restore) return;
  fallbacks.set(name, async () => {
    await unlessMissing(runtime.halt(name));
    await giveBack();
    await restore();
  });
}

/** Returns a sentence on how it went, or undefined if there was no old server. */
export async function restoreServer(
  { fallbacks, runtime }: Deploy,
  name: string,
): Promise<string | undefined> {
  const restore = fallbacks.get(name);
  fallbacks.delete(name);
  if (!restore) return undefined;
  try {
    await restore();
    await runtime.waitForRelease(name, STORE.startTimeoutMs, {});
    return `The previous ${name} is running again.`;
  } catch (error) {
    return `The previous ${name} could not be brought back. ${reasonOf(error)}`;
  }
}

/** After a deploy that ended between a server's removal and the start of its successor. */
export async function restoreServers(deploy: Deploy): Promise<void> {
  const running = (await deploy.runtime.units()).filter(({ addresses }) => addresses.length > 0);
  const down = without(
    [...deploy.fallbacks.keys()],
    running.map(({ name }) => name),
  );
  for (const outcome of await Promise.all(down.map((name) => restoreServer(deploy, name))))
    if (outcome) log(outcome);
}
