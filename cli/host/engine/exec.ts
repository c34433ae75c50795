import { type Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import { poll } from "../../system/poll.ts";
import type { Outcome } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";

export interface ExecOptions {
  readonly env?: Readonly<Record<string, string>>;
  readonly user?: string;
  readonly stdin?: Readable;
  /** Where output goes instead of into the outcome. */
  readonly stdout?: Writable;
  readonly stderr?: Writable;
  readonly timeoutMs?: number;
}

const TIMED_OUT = 124;

/** Runs a command in a running container. Arguments are visible on the host; secrets go in `env` or `stdin`. */
export async function exec(
  container: Docker.Container,
  command: readonly string[],
  { env = {}, user, stdin, stdout, stderr, timeoutMs = 30_000 }: ExecOptions = {},
): Promise<Outcome> {
  const execution = await container.exec({
    Cmd: [...command],
    Env: envList(env),
    User: user,
    AttachStdin: stdin !== undefined,
    AttachStdout: true,
    AttachStderr: true,
  });
  const stream = await execution.start({ hijack: true, stdin: true });
  const [out, err] = [collector(), collector()];
  const signal = Number.isFinite(timeoutMs) ? AbortSignal.timeout(timeoutMs) : undefined;
  stdin?.on("error", (error) => stream.destroy(error)).pipe(stream);
  try {
    await pipeline(stream, demultiplexer(stdout ?? out.sink, stderr ?? err.sink), { signal });
  } catch (error) {
    if (!signal?.aborted) throw error;
    return { code: TIMED_OUT, stdout: out.text(), stderr: `no answer within ${timeoutMs / 1000} s` };
  } finally {
    stdin?.unpipe(stream);
    stream.destroy();
  }
  let code: number | null = null;
  await poll(5000, async () => {
    code = (await execution.inspect()).ExitCode;
    return code !== null;
  });
  return { code: code ?? 1, stdout: out.text(), stderr: err.text() };
}

/** For a command that must succeed; returns its output. */
export async function execOrFail(
  container: Docker.Container,
  command: readonly string[],
  options?: ExecOptions,
): Promise<string> {
  const { code, stdout, stderr } = await exec(container, command, options);
  if (code === 0) return stdout;
  const name = (await container.inspect()).Name.slice(1);
  throw new Failure(`A command in ${name} exited with ${code}: ${(stderr || stdout).trim()}`);
}

export function envList(env: Readonly<Record<string, string>>): string[] {
  return Object.entries(env).map(([name, value]) => `${name}=${value}`);
}

export function parseEnv(list: readonly string[] | null | undefined): Record<string, string> {
  return Object.fromEntries((list ?? []).map((entry) => entry.split(/=(.*)/s, 2)));
}

export function collector() {
  const chunks: Buffer[] = [];
  const sink = new Writable({
    write(chunk, _encoding, done) {
      chunks.push(chunk);
      done();
    },
  });
  return { sink, text: () => Buffer.concat(chunks).toString() };
}

/** Splits Docker's framed stream. dockerode's own ignores back-pressure, so a backup would fill memory. */
export function demultiplexer(stdout: Writable, stderr: Writable): Writable {
  const HEADER_BYTES = 8;
  let pending = Buffer.alloc(0);
  const forward = async () => {
    while (pending.length >= HEADER_BYTES) {
      const end = HEADER_BYTES + pending.readUInt32BE(4);
      if (pending.length < end) return;
      const [target, frame] = [pending[0] === 2 ? stderr : stdout, pending.subarray(HEADER_BYTES, end)];
      pending = pending.subarray(end);
      await new Promise<void>((resolve, reject) =>
        target.write(frame, (error) => (error ? reject(error) : resolve())),
      );
    }
  };
  return new Writable({
    write(chunk, _encoding, done) {
      pending = Buffer.concat([pending, chunk]);
      forward().then(() => done(), done);
    },
  });
}

/** Both outputs of a framed stream, as far as it got. */
export async function textOfFrames(frames: NodeJS.ReadableStream, signal?: AbortSignal): Promise<string> {
  const { sink, text } = collector();
  await pipeline(frames, demultiplexer(sink, sink), { signal }).catch(() => {});
  return text().trimEnd();
}
