/** How a shell on the host learns that the command which started it is gone. */

import { PassThrough } from "node:stream";
import { readScript } from "../../../stacks/scripts.ts";

/** The engine closes a killed command's input at once. A machine that drops off the network only falls silent. */
export const SILENCE_SECONDS = 60;
const BEAT_MS = 5000;

/** A command that waits until the heartbeat on its input stops, and then runs `command`, if there is one. */
export function afterHeartbeat(...command: string[]): string[] {
  const script = readScript("cli/host/lock/await-silence.sh");
  // Debian's sh cannot read with a time-out.
  const inCapableShell = 'exec "$(command -v bash || echo sh)" -c "$0" sh "$@"';
  return ["sh", "-c", inCapableShell, script, String(SILENCE_SECONDS), ...command];
}

/** Beats until it is ended. */
export function heartbeat(): PassThrough {
  const beats = new PassThrough();
  const timer = setInterval(() => (beats.writable ? beats.write("\n") : clearInterval(timer)), BEAT_MS);
  timer.unref();
  return beats;
}
