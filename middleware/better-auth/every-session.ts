import { getCurrentAdapter, type Session } from "better-auth";
import type { AuthContext, InternalAdapter } from "./types.ts";

/** Better Auth lists only a user's first hundred sessions, so "sign out other devices" would miss the rest. */
export function listEverySession(inner: InternalAdapter, context: AuthContext): InternalAdapter {
  return {
    ...inner,
    async listSessions(userId, options) {
      const database = await getCurrentAdapter(context.adapter);
      const where = [{ field: "userId", value: userId }];
      const limit = await database.count({ model: "session", where });
      const sessions = limit ? await database.findMany<Session>({ model: "session", where, limit }) : [];
      return sessions.filter(
        ({ expiresAt }) => !options?.onlyActiveSessions || expiresAt.getTime() > Date.now(),
      );
    },
  };
}
