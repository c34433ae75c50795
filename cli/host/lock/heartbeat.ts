/** How a shell on the host learns that the command which started it is gone. */
import { PassThrough } from "node:stream";

/** The engine closes a killed command's input at once. A machine that drops off the network only falls silent. */
export const SILENCE_SECONDS = 60;
const BEAT_MS = 5000;

/** A command that waits until the heartbeat on its input stops, and then runs `script`. */
export function afterHeartbeat(script: string, ...args: string[]): string[] {
  const whole = `while read -r -t ${SILENCE_SECONDS} beat; do :; done\n${script}`;
  // Debian's sh cannot read with a time-out.
  return ["sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$0" sh "$@"', whole, ...args];
}

/** Beats until it is ended. */
export function heartbeat(): PassThrough {
  const beats = new PassThrough();
  const timer = setInterval(() => (beats.writable ? beats.write("\n") : clearInterval(timer)), BEAT_MS);
  timer.unref();
  return beats;
}
