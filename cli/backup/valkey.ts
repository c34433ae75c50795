import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import { VALKEY } from "../../valkey/config.ts";
import { valkeyCli } from "../../valkey/scripts.ts";
import { stopContainer } from "../host/engine/containers.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { waitUntilHealthy } from "../host/engine/health.ts";
import { startTask } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";
import { Failure } from "../terminal/failure.ts";
import type { Save } from "./folder.ts";
import type { Entry } from "./manifest.ts";
import { SESSION_KEYS } from "./sessions.ts";
import { holderOf, type Staged, type Staging, start } from "./staged.ts";
import { download, upload } from "./transfer.ts";

const LIVE = `${VALKEY.dataDirectory}/appendonlydir`;
const RESTORING = `${VALKEY.dataDirectory}/restoring`;
const REPLACED = `${VALKEY.dataDirectory}/replaced`;
const HELPER = "restore";
const LOAD_TIMEOUT_MS = 300_000;

/**
 * With AOF on, Valkey ignores a snapshot and starts empty. So a private server loads the snapshot,
 * drops the keys that match the arguments, and writes an AOF. Prints the memory that the data takes.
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

/** Works in the helper, so the server need not be able to start. */
export async function stageValkey({
  host,
  lock,
  source,
  dropKeys,
  finallyRun,
}: Staging<"valkey">): Promise<Staged> {
  const { maxMemoryMb } = host.environment.valkey as { maxMemoryMb: number };
  const server = await holderOf(host, "valkey", { mayBeDown: true });
  const helper = await startHelper(host, server, lock.id);
  finallyRun(() => discardValkey(helper).finally(() => removeHelper(helper)));
  const shell = (script: string, ...args: string[]) =>
    execOrFail(helper, ["sh", "-ec", script, "sh", ...args], { timeoutMs: Infinity });
  await discardValkey(helper);
  await upload(
    helper,
    ["sh", "-ec", `umask 077; mkdir ${RESTORING}; cat >${RESTORING}/dump.rdb`],
    source,
    "Loading Valkey",
  );
  const neededMb = Math.ceil(
    Number.parseInt(await shell(SNAPSHOT_TO_AOF, SESSION_KEYS, ...dropKeys), 10) / 2 ** 20,
  );
  if (neededMb > maxMemoryMb)
    throw new Failure(
      `Valkey's data takes ${neededMb} MB, and valkey.maxMemoryMb is ${maxMemoryMb}. Raise it and deploy.`,
    );

  const whileStopped = async (script: string) => {
    await stopContainer(server);
    await shell(`${script}; sync`);
    await start(server);
  };
  return {
    async swap() {
      await whileStopped(`mkdir -p ${LIVE}; mv ${LIVE} ${REPLACED}; mv ${RESTORING}/appendonlydir ${LIVE}`);
      await waitUntilHealthy(server, LOAD_TIMEOUT_MS);
    },
    swapBack: () => whileStopped(`if [ -e ${REPLACED} ]; then rm -rf ${LIVE}; mv ${REPLACED} ${LIVE}; fi`),
  };
}

async function discardValkey(helper: Docker.Container): Promise<void> {
  await execOrFail(helper, ["rm", "-rf", RESTORING, REPLACED]);
}

/** The container in which a restore works on the volume. It ends with the lock, and the engine then removes it. */
async function startHelper(
  { docker, environment }: Host,
  valkey: Docker.Container,
  lockId: string,
): Promise<Docker.Container> {
  const { Image, HostConfig } = await valkey.inspect();
  // A restore that was killed before its helper started leaves it behind.
  await removeHelper(docker.getContainer(dockerName(environment, HELPER)));
  return startTask(
    docker,
    { owner: environment, toolsImage: Image },
    {
      name: HELPER,
      lockId,
      removesItself: true,
      entrypoint: ["sh", "-c"],
      command: ["while :; do sleep 3600; done"],
      user: VALKEY.user,
      mounts: [{ volume: dockerName(environment, "valkey"), target: VALKEY.dataDirectory }],
      tmpfs: { "/tmp": "mode=1777" },
      memoryMb: (HostConfig.Memory ?? 0) / 2 ** 20,
    },
  );
}

async function removeHelper(helper: Docker.Container): Promise<void> {
  await helper.remove({ force: true, v: true }).catch(() => {});
}
