/** Streams between a container and this machine, through the engine's own connection. */
import { Writable } from "node:stream";
import type Docker from "dockerode";
import { exec } from "../host/engine/exec.ts";
import { Failure } from "../terminal/failure.ts";
import type { Save } from "./folder.ts";
import type { Digest } from "./manifest.ts";

/** A scheduled backup must fail, not hang. */
const SILENCE_MINUTES = 10;
const FINISHED = "firsthop: finished";

/**
 * Saves a command's output. The container sums it too, because the engine can drop the end of the
 * output of a command that has exited, and still report success.
 */
export async function download(
  container: Docker.Container,
  command: readonly string[],
  save: Save,
): Promise<Digest> {
  const script = `{ { "$@" && echo "${FINISHED}" >&2; } | tee /dev/fd/3 | sha256sum >&2; } 3>&1 | cat`;
  let said = "";
  const digest = await save(async (sink) => {
    const { stderr } = await unlessSilent(sink, (stdout) =>
      exec(container, ["sh", "-c", script, "sh", ...command], { stdout, timeoutMs: Infinity }),
    );
    said = stderr;
  });
  if (!said.includes(FINISHED))
    throw new Failure(
      `The copy did not finish. Run the command again.\n${said.replace(/^\w{64} +-$/m, "").trim()}`,
    );
  if (!said.includes(digest.sha256))
    throw new Failure(
      "The copy did not arrive as it was sent. Check the connection, and run the command again.",
    );
  return digest;
}

function unlessSilent<T>(sink: Writable, transfer: (watched: Writable) => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const silence = new Failure(
      `The host sent nothing for ${SILENCE_MINUTES} minutes. Check it, and try again.`,
    );
    const timer = setTimeout(() => reject(silence), SILENCE_MINUTES * 60_000);
    const watched = new Writable({
      write(chunk, _encoding, done) {
        timer.refresh();
        sink.write(chunk, done);
      },
    });
    transfer(watched.on("error", reject))
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}
