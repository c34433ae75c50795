import { FILES } from "../../../agent/backups/format.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { VALKEY } from "../../../valkey/config.ts";
import { valkeyCli } from "../../../valkey/scripts.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import type { Host } from "../../host/host.ts";
import { Failure } from "../../terminal/failure.ts";
import { runningHolder, unitHolding } from "../holders.ts";
import type { Loaded, Loading } from "./job.ts";
import { SESSION_KEYS } from "./postgres/sessions.ts";
import { inLoader } from "./room.ts";
import { LOADING_FOLDER, storeSlot, storeVolume } from "./store.ts";

const AOF_FOLDER = "appendonlydir";

const DELETE_KEYS = `local cursor = '0' repeat
  local page = redis.call('SCAN', cursor, 'MATCH', ARGV[1], 'COUNT', 1000) cursor = page[1]
  for _, key in ipairs(page[2]) do redis.call('DEL', key) end
until cursor == '0'`;

/** Turns the snapshot into an AOF. It works in a helper, so the live server need not be able to start. */
export async function loadValkey(job: Loading): Promise<Loaded> {
  const { host, source, dropKeys } = job;
  const unit = await unitHolding(host, "valkey");
  const { image, memoryMb } = await host.runtime.blueprint(unit);
  const mounts = [{ volume: storeVolume(job, "valkey"), target: VALKEY.dataDirectory }];
  const needs = { image, memoryMb, mounts, user: VALKEY.user, tmpfs: { "/tmp": "mode=1777" } };
  const folder = `${VALKEY.dataDirectory}/${LOADING_FOLDER}`;

  const measured = await inLoader(job, needs, async (helper) => {
    await source.feed(FILES.valkey, helper, [
      "sh",
      "-ec",
      'umask 077; mkdir "$0"; cat >"$0/dump.rdb"',
      folder,
    ]);
    const script = readScript("cli/backups/restore/load-valkey.sh");
    const command = ["sh", "-c", script, "load", folder, DELETE_KEYS, SESSION_KEYS, ...dropKeys];
    return execOrFail(helper, command, { timeoutMs: Infinity });
  });
  const [bytes = 0, keys = 0] = measured.split("\n").map(Number);
  const neededMb = Math.ceil(bytes / 2 ** 20);
  const { maxMemoryMb } = host.environment.valkey as { maxMemoryMb: number };
  if (neededMb > maxMemoryMb)
    throw new Failure(
      `Valkey's data takes ${neededMb} MB, and valkey.maxMemoryMb is ${maxMemoryMb}. Raise it and deploy.`,
    );
  return { found: { keys }, slot: storeSlot(job, "valkey", unit, { live: AOF_FOLDER, loaded: AOF_FOLDER }) };
}

/** Where the database is replaced and Valkey is not, its copies of sessions would keep people signed in. */
export async function dropCachedSessions(host: Host): Promise<void> {
  const server = await runningHolder(host, "valkey");
  if (server)
    await execOrFail(server, valkeyCli("EVAL", DELETE_KEYS, "0", SESSION_KEYS), { timeoutMs: Infinity });
}
