import { getCurrentAdapter } from "better-auth";
import { type ChangeLog, subject } from "./change-log.ts";
import type { CopyStore } from "./copy-store.ts";
import { copySeal, type SessionCopy } from "./session-copy.ts";
import type { AuthContext, InternalAdapter } from "./types.ts";

/**
 * Puts Valkey in front of Better Auth's session look-up. The database stays the record: a copy is
 * served only while the change log vouches for it, and every change is logged before it is made.
 *
 * Better Auth's own `secondaryStorage` cannot give this. It takes Valkey's word over the database's,
 * so one lost delete revives a session or a spent token, and it never refills after a miss.
 */
export function cacheSessions(
  inner: InternalAdapter,
  { adapter, secret }: AuthContext,
  changes: ChangeLog,
  copies: CopyStore,
): InternalAdapter {
  const isStillTrue = (token: string, { found: { user }, readAt }: SessionCopy) =>
    changes.vouchesFor(
      [subject("token", token), subject("user", user.id), subject("email", user.email.toLowerCase())],
      readAt,
    );

  async function findSession(token: string) {
    // A transaction must see its own writes, and nobody else may.
    const inTransaction = (await getCurrentAdapter(adapter)) !== adapter;
    if (inTransaction || !copies.isUsable()) return inner.findSession(token);

    const seal = copySeal(secret, token);
    const [sealed] = await Promise.all([copies.get(seal.name), changes.follow()]);
    const copy = typeof sealed === "string" ? seal.open(sealed) : undefined;
    if (copy && isStillTrue(token, copy)) return copy.found;

    const readAt = Date.now();
    const found = await inner.findSession(token);
    if (found && isStillTrue(token, { found, readAt })) {
      await copies.set(seal.name, seal.close({ found, readAt }));
    }
    return found;
  }

  async function changingSession(token: string): Promise<void> {
    await changes.record(subject("token", token));
    // Not needed for the guarantee, but it spares other replicas the wait for their next poll.
    await copies.delete(copySeal(secret, token).name);
  }

  const changingUser = (userId: string) => changes.record(subject("user", userId));

  return {
    ...inner,
    findSession,
    updateSession: after(changingSession, inner.updateSession),
    deleteSession: after(changingSession, inner.deleteSession),
    deleteSessions: after((tokens) => Promise.all(tokens.map(changingSession)), inner.deleteSessions),
    deleteUserSessions: after(changingUser, inner.deleteUserSessions),
    deleteUser: after(changingUser, inner.deleteUser),
    updateUser: after(changingUser, inner.updateUser) as InternalAdapter["updateUser"],
    updateUserByEmail: after(
      (email) => changes.record(subject("email", email.toLowerCase())),
      inner.updateUserByEmail,
    ) as InternalAdapter["updateUserByEmail"],
  };
}

function after<Target, Rest extends unknown[], Result>(
  record: (target: NoInfer<Target>) => Promise<unknown>,
  change: (target: Target, ...rest: Rest) => Promise<Result>,
) {
  return async (target: Target, ...rest: Rest): Promise<Result> => {
    await record(target);
    return change(target, ...rest);
  };
}
