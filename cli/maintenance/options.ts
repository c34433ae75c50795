/** Reads what an operator typed after "on". */
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { parseRange } from "../../middleware/request/address.ts";
import { parseDuration } from "../../middleware/settings/duration.ts";
import type { Maintenance } from "../../traefik/maintenance.ts";
import { Failure } from "../terminal/failure.ts";

export interface MaintenanceFlags {
  readonly page?: string;
  readonly retryAfter?: string;
  readonly allow?: readonly string[];
}

export const MOST_PAGE_KB = 256;
export const MOST_ALLOWED = 100;
const DEFAULT_RETRY_AFTER = "5m";
const LONGEST_RETRY_SECONDS = 7 * 86_400;

export async function readFlags(flags: MaintenanceFlags, now: Date): Promise<Maintenance> {
  return {
    since: now.toISOString(),
    retryAfterSeconds: seconds(flags.retryAfter ?? DEFAULT_RETRY_AFTER),
    allow: ranges(flags.allow ?? []),
    page: flags.page === undefined ? undefined : Buffer.from(await readPage(flags.page)).toString("base64"),
  };
}

function seconds(text: string): number {
  const ms = parseDuration(/^\s*\d+\s*$/.test(text) ? `${text}s` : text);
  if (ms !== undefined && ms <= LONGEST_RETRY_SECONDS * 1000) return Math.ceil(ms / 1000);
  throw new Failure(
    `--retry-after ${JSON.stringify(text)} is not a time from 1s to 7d. Write it like 90s, 10m or 2h.`,
  );
}

/** Each is spelled anew from its numbers, so nothing that was typed reaches Traefik's rule. */
function ranges(values: readonly string[]): string[] {
  const entries = values.flatMap((value) => value.match(/[^\s,]+/g) ?? [value]);
  if (entries.length > MOST_ALLOWED)
    throw new Failure(
      `--allow names ${entries.length} addresses, and ${MOST_ALLOWED} is the most. Use ranges.`,
    );
  const spelled = entries.map((entry) => {
    const [address, bits] = parseRange(entry) ?? [];
    if (!address) {
      throw new Failure(
        `--allow ${JSON.stringify(entry)} is not an address or a range. Write it like 203.0.113.7 or 2001:db8::/64.`,
      );
    }
    if (bits === 0) throw new Failure(`--allow ${entry} would let everyone in. Name a narrower range.`);
    return bits === address.toByteArray().length * 8 ? address.toString() : `${address}/${bits}`;
  });
  return [...new Set(spelled)];
}

async function readPage(path: string): Promise<string> {
  const refusal = (problem: string) => new Failure(`--page ${JSON.stringify(path)} ${problem}`);
  // One byte past the limit is enough to refuse it.
  const bytes = await buffer(createReadStream(path, { end: MOST_PAGE_KB * 1024 })).catch((error) => {
    throw refusal(`cannot be read (${error.code}). Name an HTML file.`);
  });
  if (bytes.length > MOST_PAGE_KB * 1024)
    throw refusal(`is over ${MOST_PAGE_KB} kB. Make it smaller, or load its images from another site.`);
  const text = decoded(bytes);
  if (text === undefined || text.includes("\0")) throw refusal("is not text in UTF-8. Save it as UTF-8.");
  if (!text.trim()) throw refusal("is empty. Write the page, or leave out --page for the standard one.");
  return text;
}

/** PowerShell writes UTF-16, with a byte order mark. TextDecoder drops the mark. */
function decoded(bytes: Buffer): string | undefined {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
