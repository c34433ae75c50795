import type Docker from "dockerode";
import type { Environment } from "../../stacks/description/environment.ts";
import { dockerName } from "../../stacks/names.ts";
import { VALKEY } from "../../valkey/config.ts";
import { valkeyCli } from "../../valkey/scripts.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { IDLE, startTask, type Task } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";
import type { Blueprint } from "../host/runtimes/runtime.ts";
import { Failure } from "../terminal/failure.ts";
import type { Save } from "./folder.ts";
import type { Entry } from "./manifest.ts";
import { SESSION_KEYS } from "./sessions.ts";
import { type Staged, type Staging, unitHolding } from "./staged.ts";
import { download, type Feed, feedOf } from "./transfer.ts";

const LIVE = `${VALKEY.dataDirectory}/appendonlydir`;
const RESTORING = `${VALKEY.dataDirectory}/restoring`;
const REPLACED = `${VALKEY.dataDirectory}/replaced`;
const HELPER = "restore";
const LOAD_TIMEOUT_MS = 300_000;

/**
 * With AOF on, Valkey ignores a snapshot and starts empty. So a private server loads the snapshot,
 * drops the keys that match the arguments, and writes an AOF. Prints the memory that the data takes, and its keys.
 */
const SNAPSHOT_TO_AOF = `set -eu; umask 077; cd ${RESTORING}
valkey-server --port 0 --unixsocket /tmp/socket --dir . --save '' --loglevel warning >/tmp/log 2>&1 &
server=$!
ask() { valkey-cli -e -s /tmp/socket "$@"; }
wait_until() {
  until "$@" >/dev/null 2>&1; do
    kill -0 $server 2>/dev/null || { tail -n 5 /tmp/log >&2; echo "The snapshot is unreadable, or too large for valkey.maxMemoryMb." >&2; exit 1; }
    sleep 0.1
  done
}
has() { ask INFO persistence | grep -q "^$1"; }
wait_until ask PING
for pattern; do
  ask EVAL "local at = '0' repeat local page = redis.call('SCAN', at, 'MATCH', ARGV[1], 'COUNT', 1000) at = page[1] for _, key in ipairs(page[2]) do redis.call('DEL', key) end until at == '0'" 0 "$pattern" >/dev/null
done
ask INFO memory | sed -n 's/^used_memory://p'
ask INFO keyspace | awk -F'[=,]' '/keys=/ { keys += $2 } END { print keys + 0 }'
ask CONFIG SET appendonly yes >/dev/null
wait_until has aof_rewrite_scheduled:0
wait_until has aof_rewrite_in_progress:0
has aof_last_bgrewrite_status:ok || { tail -n 5 /tmp/log >&2; exit 1; }
ask SHUTDOWN
wait $server
rm dump.rdb`;

/** The snapshot that a new replica would get. It is forked, so Valkey keeps serving, and needs no disk. */
export async function copyValkey(server: Docker.Container, save: Save): Promise<Entry<"valkey">> {
  await execOrFail(server, valkeyCli("PING"));
  return download(server, valkeyCli("--rdb", "-"), save);
}

/** Turns a snapshot into an AOF beside the live one, in a container of Valkey's image. Returns how many keys it has. */
export async function loadValkey(
  helper: Docker.Container,
  { valkey }: Environment,
  feed: Feed,
  dropKeys: readonly string[],
): Promise<number> {
  await feed(
    helper,
    ["sh", "-ec", `umask 077; mkdir ${RESTORING}; cat >${RESTORING}/dump.rdb`],
    "Loading Valkey",
  );
  const measured = await shell(helper, SNAPSHOT_TO_AOF, SESSION_KEYS, ...dropKeys);
  const [bytes = 0, keys = 0] = measured.split("\n").map(Number);
  const [neededMb, { maxMemoryMb }] = [Math.ceil(bytes / 2 ** 20), valkey as { maxMemoryMb: number }];
  if (neededMb > maxMemoryMb)
    throw new Failure(
      `Valkey's data takes ${neededMb} MB, and valkey.maxMemoryMb is ${maxMemoryMb}. Raise it and deploy.`,
    );
  return keys;
}

/** What `loadValkey` needs of its container, which keeps its files in `volume`. */
export function valkeyHelper({ image, memoryMb }: Blueprint, volume: string): Task {
  const mounts = [{ volume, target: VALKEY.dataDirectory }];
  return { ...IDLE, image, memoryMb, mounts, user: VALKEY.user, tmpfs: { "/tmp": "mode=1777" } };
}

/** Works in the helper, so the server need not be able to start. */
export async function stageValkey({
  host,
  lock,
  source,
  dropKeys,
  finallyRun,
}: Staging<"valkey">): Promise<Staged> {
  const { environment, runtime } = host;
  const server = await unitHolding(host, "valkey");
  const helper = await startHelper(host, await runtime.blueprint(server), lock.id);
  finallyRun(() => discardValkey(helper).finally(() => removeHelper(helper)));
  await discardValkey(helper);
  await loadValkey(helper, environment, feedOf(source), dropKeys);

  const whileStopped = async (script: string) => {
    await runtime.halt(server);
    await shell(helper, `${script}; sync`);
    await runtime.resume(server);
  };
  return {
    async swap() {
      await whileStopped(`mkdir -p ${LIVE}; mv ${LIVE} ${REPLACED}; mv ${RESTORING}/appendonlydir ${LIVE}`);
      await runtime.waitForRelease(server, LOAD_TIMEOUT_MS, {});
    },
    swapBack: () => whileStopped(`if [ -e ${REPLACED} ]; then rm -rf ${LIVE}; mv ${REPLACED} ${LIVE}; fi`),
  };
}

function shell(helper: Docker.Container, script: string, ...args: string[]): Promise<string> {
  return execOrFail(helper, ["sh", "-ec", script, "sh", ...args], { timeoutMs: Infinity });
}

async function discardValkey(helper: Docker.Container): Promise<void> {
  await execOrFail(helper, ["rm", "-rf", RESTORING, REPLACED]);
}

/** The container in which a restore works on the volume. It ends with the lock, and the engine then removes it. */
async function startHelper(host: Host, valkey: Blueprint, lockId: string): Promise<Docker.Container> {
  const { environment, runtime } = host;
  // A restore that was killed before its helper started leaves it behind.
  await removeHelper(runtime.docker.getContainer(dockerName(environment, HELPER)));
  const helper = valkeyHelper(valkey, dockerName(environment, "valkey"));
  return startTask(runtime.docker, host, { ...helper, name: HELPER, lockId, removesItself: true });
}

async function removeHelper(helper: Docker.Container): Promise<void> {
  await helper.remove({ force: true, v: true }).catch(() => {});
}
