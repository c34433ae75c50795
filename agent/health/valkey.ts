/** Valkey's memory and its append-only file. */
import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { VALKEY_BACKUP } from "../../valkey/scripts.ts";
import { readState } from "../backups/state.ts";
import { PATHS } from "../config.ts";
import { megabytes } from "../text.ts";
import type { Facts, Finding, ValkeyStatus } from "./facts.ts";

const NEARLY_FULL = 0.9;

export const INFO_SECTIONS = ["server", "memory", "persistence"];

/** Null if the text is no reply to INFO. */
export function valkeyStatusIn(reply: string): ValkeyStatus | null {
  const info = Object.fromEntries(
    [...reply.matchAll(/^(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]),
  );
  if (!info.used_memory) return null;
  return {
    runId: info.run_id,
    // What Valkey itself compares with maxmemory.
    usedBytes: Number(info.used_memory) - Number(info.mem_not_counted_for_evict),
    maxBytes: Number(info.maxmemory),
    loading: info.loading === "1",
    aof: {
      enabled: info.aof_enabled === "1",
      lastWriteOk: info.aof_last_write_status === "ok",
      lastRewriteOk: info.aof_last_bgrewrite_status === "ok",
      rewriting: info.aof_rewrite_in_progress === "1",
      bytes: Number(info.aof_current_size ?? 0),
    },
  };
}

/** For the agent, through the socket on Valkey's volume. Starting valkey-cli this often would cost an idle host more. */
export async function askValkey(signal: AbortSignal): Promise<ValkeyStatus | null> {
  const folder = `${PATHS.parts}/valkey`;
  try {
    const password = readState(`${folder}/${VALKEY_BACKUP.passwordFile}`);
    const socket = connect({ path: `${folder}/${VALKEY_BACKUP.socket}`, signal });
    await once(socket, "connect");
    socket.write(`AUTH ${VALKEY_BACKUP.user} ${password}\r\nINFO ${INFO_SECTIONS.join(" ")}\r\nQUIT\r\n`);
    return valkeyStatusIn(await text(socket));
  } catch {
    return null;
  }
}

export function* valkeyProblems({ valkey }: Facts): Generator<Finding> {
  if (!valkey) return;
  const { usedBytes, maxBytes, loading, aof } = valkey;
  if (maxBytes > 0 && usedBytes >= NEARLY_FULL * maxBytes) {
    const text = `Valkey is ${usedBytes >= maxBytes ? "full" : "nearly full"}: ${megabytes(usedBytes)} of ${megabytes(maxBytes)}. Raise valkey.maxMemoryMb.`;
    yield { subject: "memory", text };
  }
  if (loading) return;
  const ofAof = (text: string) => ({ subject: "aof", text, command: ["logs", "valkey"] });
  if (!aof.enabled) yield ofAof("Valkey's AOF is off, so a restart would lose sessions and queues.");
  if (!aof.lastWriteOk) yield ofAof("Valkey's last AOF write failed. Check the host's disk.");
  if (!aof.lastRewriteOk) yield ofAof("Valkey's last AOF rewrite failed. Check the host's disk and memory.");
}

export function describeValkey({ usedBytes, maxBytes, aof }: ValkeyStatus): string {
  const share =
    maxBytes > 0 ? ` of ${megabytes(maxBytes)} (${Math.round((100 * usedBytes) / maxBytes)}%)` : "";
  const log = aof.enabled ? `on, ${megabytes(aof.bytes)}${aof.rewriting ? ", being rewritten" : ""}` : "off";
  return `Valkey: ${megabytes(usedBytes)}${share}; AOF ${log}`;
}
