import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import type { FoundSession } from "./types.ts";

export interface SessionCopy {
  found: FoundSession;
  /** When the database read that produced it began. */
  readAt: number;
}

const CIPHER = "aes-256-gcm";
const IV_BYTES = 12;
const TAG_BYTES = 16;

/**
 * Names and seals one session's copy. Valkey holds no token or email, and
 * something that has only Valkey's password, such as a worker, cannot forge a session.
 */
export function copySeal(secret: string, token: string) {
  const derived = createHmac("sha512", secret).update(`firsthop session copy:${token}`).digest();
  const key = derived.subarray(0, 32);

  return {
    name: `session:${derived.toString("base64url", 32, 50)}`,

    close({ found, readAt }: SessionCopy): string {
      const iv = randomBytes(IV_BYTES);
      const cipher = createCipheriv(CIPHER, key, iv);
      const text = JSON.stringify([readAt, pack(found.session), pack(found.user)]);
      return Buffer.concat([iv, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString("base64");
    },

    open(sealed: string): SessionCopy | undefined {
      try {
        const bytes = Buffer.from(sealed, "base64");
        const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, IV_BYTES), {
          authTagLength: TAG_BYTES,
        });
        decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
        const text = Buffer.concat([decipher.update(bytes.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]);
        const [readAt, session, user] = JSON.parse(text.toString()) as [number, Packed, Packed];
        return { readAt, found: { session: unpack(session), user: unpack(user) } as FoundSession };
      } catch {
        return undefined;
      }
    },
  };
}

/** A row and the names of its dates, which JSON would leave as strings. */
type Packed = [row: Record<string, unknown>, dates: string[]];

function pack(row: Record<string, unknown>): Packed {
  return [row, Object.keys(row).filter((field) => row[field] instanceof Date)];
}

function unpack([row, dates]: Packed): Record<string, unknown> {
  for (const field of dates) row[field] = new Date(row[field] as string);
  return row;
}
