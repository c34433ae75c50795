/**
 * Finds subnets for the networks that an environment lacks. Until those exist, an empty network in the same block
 * reserves it: the engine gives that subnet to only one who asks, and no longer hands out the pool around it.
 */

import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName, LABELS, type NetworkKey, type Owner } from "../../stacks/names.ts";
import { type StepInput, SUBNETS_FOLDER } from "../../stacks/steps.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { isOutOfPools, OUT_OF_POOLS } from "../host/engine/pools.ts";
import {
  blocksOf,
  originOf,
  overlap,
  type Pools,
  type Range,
  rangesIn,
  rangesOf,
  routesIn,
  slotOf,
} from "../host/engine/subnets.ts";
import { runTask, type TaskContext } from "../host/engine/task.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import type { Deploy } from "./deploy.ts";

type Subnets = Partial<Record<NetworkKey, string>>;

const MOST_TRIES = 100;
/** Another deploy may have the last pool for a moment, before it shares it. */
const EXHAUSTED_TRIES = 10;
const PAUSE_MS = 500;

const reservationOf = (owner: Owner) => dockerName(owner, "reservation");

/** Terraform reads the file as it creates the networks. With none, the engine picks. */
export async function offerSubnets(deploy: Deploy, input: StepInput<"prepare">): Promise<void> {
  const folder = deploy.path(SUBNETS_FOLDER);
  rmSync(folder, { recursive: true, force: true });
  const subnets = input.networks ? await reserveSubnets(deploy.docker, input, input.networks) : {};
  if (Object.keys(subnets).length === 0) return;
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/${input.id}.json`, JSON.stringify(subnets));
}

/** Once the networks exist. The file goes too, as the block may be another's by the time that one is made anew. */
export async function withdrawSubnets(deploy: Deploy): Promise<void> {
  const folder = deploy.path(SUBNETS_FOLDER);
  if (!existsSync(folder)) return;
  rmSync(folder, { recursive: true });
  await removeReservation(deploy.docker, deploy.environment);
}

export async function removeReservation(docker: Docker, owner: Owner): Promise<void> {
  await unlessMissing(docker.getNetwork(reservationOf(owner)).remove());
}

/** Returns none where the engine's own pools are small already. */
export async function reserveSubnets(
  docker: Docker,
  context: TaskContext,
  keys: readonly NetworkKey[],
): Promise<Subnets> {
  const { owner } = context;
  let networks = await docker.listNetworks();
  const lacking = keys.filter((key) => !networks.some(({ Name }) => Name === dockerName(owner, key)));
  if (lacking.length === 0) return {};
  const configured: Pools[] | null = (await docker.info()).DefaultAddressPools;
  const slots = (block: Range) => Object.fromEntries(lacking.map((key) => [key, slotOf(block, key)]));
  const originsOf = (isMeant: (name: string) => boolean) =>
    networks
      .filter(({ Labels }) => Labels?.[LABELS.name] && isMeant(Labels[LABELS.name] as string))
      .flatMap(rangesOf)
      .flatMap((range) => originOf(range, configured) ?? []);
  const isFree = (range: Range) =>
    !networks.some(
      (each) => each.Name !== reservationOf(owner) && rangesOf(each).some((used) => overlap(used, range)),
    );
  let routes: Promise<Range[] | undefined> | undefined;
  // The engine looked at the host's routes when it gave out the pool, and there may be more by now.
  const isUnrouted = async (range: Range) => {
    routes ??= hostRoutes(docker, context);
    return (await routes)?.every((route) => !overlap(route, range)) ?? false;
  };
  // The engine refuses a subnet some time before it lists the network that has it.
  const refused = new Set<number>();
  const sharedBlock = async () => {
    const pools = new Map(originsOf(() => true).map(({ pool }) => [pool.start, pool]));
    const blocks = [...pools.values()].flatMap(blocksOf).toSorted((a, b) => a.start - b.start);
    for (const block of blocks.filter((each) => isFree(each) && !refused.has(each.start)))
      if (await isUnrouted(block)) return block;
    return undefined;
  };

  // Its other networks hold its block.
  for (const { block } of originsOf((name) => name === owner.name)) {
    const wanted = rangesIn(Object.values(slots(block)));
    if (wanted.every(isFree) && (await Promise.all(wanted.map(isUnrouted))).every(Boolean))
      return slots(block);
  }
  for (let tries = 0, exhausted = 0; tries < MOST_TRIES; tries++) {
    const pool = (await sharedBlock()) ?? (await unusedPool(docker, owner));
    const [block] = pool ? blocksOf(pool) : [];
    if (pool && !block) return {};
    if (!pool && ++exhausted === EXHAUSTED_TRIES) throw new Failure(OUT_OF_POOLS);
    const isHeld = block ? await reserve(docker, owner, block) : await sleep(PAUSE_MS, false);
    networks = await docker.listNetworks();
    // Another deploy may have come and gone since the last look.
    if (block && isHeld && isFree(block)) return slots(block);
    if (block) refused.add(block.start);
    if (isHeld) await removeReservation(docker, owner);
  }
  throw new Failure(
    `Other networks took ${MOST_TRIES} address ranges before ${owner.name} could. Deploy again.`,
  );
}

/** Undefined if the engine lets no container on the host's network, as with user namespaces. */
async function hostRoutes(docker: Docker, context: TaskContext): Promise<Range[] | undefined> {
  const command = ["sh", "-c", "ip -4 route | cut -d ' ' -f 1,2 | tr '\\n' ,"];
  const result = await runTask(docker, context, { command, networks: ["host"] }).catch(() => undefined);
  return result?.code === 0 ? routesIn(result.output.replaceAll(",", "\n")) : undefined;
}

/** The one that the engine would give next, which avoids the host's own networks. Undefined if it has none left. */
async function unusedPool(docker: Docker, owner: Owner): Promise<Range | undefined> {
  const probe = await createEmpty(docker, owner).catch((error) =>
    isOutOfPools(reasonOf(error)) ? undefined : Promise.reject(error),
  );
  if (!probe) return undefined;
  const [pool] = rangesOf(await probe.inspect());
  await probe.remove();
  return pool;
}

function reserve(docker: Docker, owner: Owner, block: Range): Promise<boolean> {
  return createEmpty(docker, owner, slotOf(block, "reservation")).then(
    () => true,
    (error) => (/overlap/i.test(reasonOf(error)) ? false : Promise.reject(error)),
  );
}

/** It has the environment's labels, so the next deploy removes one that a killed deploy left. */
function createEmpty(docker: Docker, owner: Owner, Subnet?: string): Promise<Docker.Network> {
  return docker.createNetwork({
    Name: reservationOf(owner),
    Internal: true,
    EnableIPv6: false,
    IPAM: { Driver: "default", Config: Subnet ? [{ Subnet }] : [] },
    Labels: taskLabels(owner),
  });
}
