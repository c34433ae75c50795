/** Runs restic, gives up where it would retry or hang, and says why it failed. */
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { PATHS } from "../config.ts";
import { KILLED, start } from "../programs.ts";
import type { Snapshot } from "./catalog.ts";

export const EXIT = { unreadFiles: 3, noRepository: 10, locked: 11, wrongPassword: 12 } as const;

const FIRST_ANSWER_MS = 40_000;
const GRACE_MS = 3000;
/** The authorities that restic's own image trusts. */
const AUTHORITIES = `${PATHS.programs}/restic/ca-certificates.crt`;

/** restic retries for a quarter of an hour. A wait of 10 s between tries comes after about 20 s of failures. */
const LONG_RETRY = /^(?!Remove).*retrying after (\d\d+(\.\d+)?s|\d+m\d)/;
/** After this restic can wait for its input for ever. */
const REFUSED_WRITE = /^Save\(.*\) failed/;

const CAUSES: readonly [RegExp, string][] = [
  [
    /no space left|disk full|quota|storage ?full|insufficient storage|cap exceeded/i,
    "is full. Make room, or raise the bucket's quota.",
  ],
  [
    /access ?denied|access ?key|signature|forbidden|unauthorized|authenticat|credentials/i,
    "refused the credentials. Check the secrets in backups.secrets, and that they may list, read and write.",
  ],
  [
    /dial tcp|no such host|connection re|no answer within|timeout|unreachable|x509|tls:/i,
    "cannot be reached from the host. Check backups.repository, the provider and the host's firewall.",
  ],
  [
    /ciphertext verification|invalid data|not found in (index|repo)|key does not exist/i,
    'is damaged. Later backups share its data, so run "restic check --read-data", and mend it as that says.',
  ],
  [/Save\(/, "refused a write. Check that the bucket is not full, and the provider's status."],
];

export class ResticError extends Error {
  readonly code: number;
  /** restic's own words. */
  readonly said: string;

  constructor(address: string, code: number, lines: readonly string[]) {
    const said = [...new Set(lines.map(plainly).filter(Boolean))].join(" ");
    super(explain(address, code, said));
    this.code = code;
    this.said = said;
  }
}

function plainly(line: string): string {
  const { message, error } = line.startsWith('{"message_type"')
    ? JSON.parse(line)
    : { message: line, error: undefined };
  return String(error?.message ?? message)
    .replace(/returned error, retrying after [^:]*/, "failed")
    .replace(/Is there a repository at.*|.*(signal \w+ received|context canceled).*/s, "")
    .replaceAll("\n", " ")
    .trim();
}

function explain(address: string, code: number, said: string): string {
  if (code === EXIT.wrongPassword)
    return `BACKUP_PASSWORD does not open ${address}. Put back the password that the repository was made with, and deploy.`;
  if (code === EXIT.noRepository) return `There is no repository at ${address}. Check backups.repository.`;
  // The address may hold any word, as a bucket named "quotations" does.
  const words = said.replaceAll(address, "").replace(/\S*:\/\/\S*/g, "");
  const cause =
    code === EXIT.locked
      ? "is locked by another restic. If that one was killed, the first backup after 30 minutes removes its lock."
      : (CAUSES.find(([pattern]) => pattern.test(words))?.[1] ??
        (code === KILLED
          ? "took restic more memory than it has, it seems. Raise backups.memoryMb."
          : "could not be used."));
  return `The repository ${address} ${cause} restic said: ${said.slice(-400)}`;
}

export interface RunOptions {
  readonly signal?: AbortSignal | undefined;
  /** If it throws, restic is stopped before it sees the end, and so stores nothing. */
  readonly input?: AsyncIterable<Uint8Array>;
  readonly timeoutMs?: number;
  /** Gets what restic writes to stderr, also when it succeeds. */
  readonly warnings?: string[];
}

export interface Listing {
  readonly snapshots: Snapshot[];
  /** restic passes over a snapshot that it cannot read, and still exits with 0. This is its complaint. */
  readonly unreadable?: string | undefined;
}

export class Restic {
  /** For messages. */
  readonly address: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #flags: readonly string[];

  constructor(address: string, flags: readonly string[], env: NodeJS.ProcessEnv = {}) {
    this.address = address;
    this.#flags = flags;
    this.#env = { ...(existsSync(AUTHORITIES) && { SSL_CERT_FILE: AUTHORITIES }), ...process.env, ...env };
  }

  async *output(args: readonly string[], options: RunOptions = {}): AsyncGenerator<Buffer> {
    const { signal, input, timeoutMs, warnings = [] } = options;
    signal?.throwIfAborted();
    const { child, exited } = start("restic", [...this.#flags, ...args], { env: this.#env });
    const stop = () => {
      child.kill("SIGINT");
      setTimeout(() => child.kill("SIGKILL"), GRACE_MS).unref();
    };
    const giveUp = () => {
      warnings.push(`no answer within ${Number(timeoutMs) / 1000} s`);
      stop();
    };
    const timer = timeoutMs && setTimeout(giveUp, timeoutMs);
    signal?.addEventListener("abort", stop);
    createInterface(child.stderr).on("line", (line) => {
      warnings.push(line);
      if (LONG_RETRY.test(line) || REFUSED_WRITE.test(line)) stop();
    });

    let inputFault: unknown;
    async function* guarded() {
      try {
        yield* input ?? [];
      } catch (error) {
        inputFault = error;
        stop();
        await exited;
      }
    }
    // If restic ends first, its own exit code says why.
    pipeline(guarded, child.stdin).catch(() => {});
    try {
      yield* child.stdout;
      const code = await exited;
      signal?.throwIfAborted();
      if (inputFault) throw inputFault;
      if (code !== 0) throw new ResticError(this.address, code, warnings);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
      if (child.exitCode === null) stop();
    }
  }

  run(args: readonly string[], options?: RunOptions): Promise<string> {
    return text(this.output(args, options));
  }

  /** Undefined if there is no repository. It takes no lock, so a read that is killed leaves nothing behind. */
  async list(signal?: AbortSignal): Promise<Listing | undefined> {
    const warnings: string[] = [];
    try {
      const json = await this.run(["snapshots", "--json", "--no-lock"], {
        signal,
        warnings,
        timeoutMs: FIRST_ANSWER_MS,
      });
      return { snapshots: JSON.parse(json), unreadable: warnings.find((line) => /ignoring/i.test(line)) };
    } catch (error) {
      if (hasCode(error, EXIT.noRepository)) return undefined;
      throw error;
    }
  }
}

export const hasCode = (error: unknown, code: number) => error instanceof ResticError && error.code === code;

/** A backup whose snapshot cannot be read looks unfinished, and a tidy-up would delete the rest of it. */
export function readable({ address }: Restic, { snapshots, unreadable }: Listing): Snapshot[] {
  if (!unreadable) return snapshots;
  throw new Error(
    `A snapshot in the repository ${address} cannot be read, so no old backups are removed. Run "restic check", and mend it as that says. restic said: ${unreadable}`,
  );
}
