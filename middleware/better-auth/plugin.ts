import type { BetterAuthPlugin } from "better-auth";
import { bridgeOf } from "../bridge.ts";
import type { Limiter } from "../limiter.ts";
import { accountResolver, usernameNormalizer } from "./accounts.ts";
import { cacheSessions } from "./cached-sessions.ts";
import { ChangeLog, changeLogSchema } from "./change-log.ts";
import { checkSettings } from "./check-settings.ts";
import { copyStore } from "./copy-store.ts";
import { credentialHooks } from "./credential-calls.ts";
import { listEverySession } from "./every-session.ts";
import { forgetDevicesOnChange } from "./password-changes.ts";
import { confirmSignOut } from "./sign-out.ts";
import type { AuthContext, InternalAdapter } from "./types.ts";

export const PLUGIN_ID = "firsthop";

/**
 * The Better Auth plugin: limits `auth.api.*` calls, keeps sessions in the limiter's Valkey, and makes
 * sign-out hold. List it before a framework's cookie plugin. It adds one table, `sessionChange`.
 *
 * @example
 * betterAuth({ database, plugins: [firsthop(limiter), tanstackStartCookies()] });
 */
export function firsthop(limiter: Limiter) {
  const bridge = bridgeOf(limiter);
  const credentials = credentialHooks(bridge);
  const copies = copyStore(limiter.client);
  // Pathless endpoints exist only on the server, and none is a credential endpoint.
  const hasPath = ({ path }: { path?: string }) => Boolean(path);

  return {
    id: PLUGIN_ID,
    schema: changeLogSchema,
    options: { limiter: () => limiter },

    init(context) {
      checkSettings(context, bridge);
      const changes = new ChangeLog(context.adapter);
      wrapInternalAdapter(context, (inner) =>
        cacheSessions(
          listEverySession(forgetDevicesOnChange(inner, limiter), context),
          context,
          changes,
          copies,
        ),
      );
      bridge.resolveAccountsWith(accountResolver(context));
      const normalize = usernameNormalizer(context);
      if (normalize) bridge.normalizeUsernamesWith(normalize);
      return {
        context: {
          rateLimit: { ...context.rateLimit, enabled: context.options.rateLimit?.enabled ?? false },
          firsthopChanges: changes,
        },
        options: {
          advanced: { ipAddress: { ipAddressHeaders: bridge.clientIpHeader ? [bridge.clientIpHeader] : [] } },
          // Looking a new session up is what copies it to Valkey.
          databaseHooks: {
            session: {
              create: {
                after: async ({ token }) => {
                  await context.internalAdapter.findSession(token).catch(() => {});
                },
              },
            },
          },
        },
      };
    },

    hooks: {
      before: [{ matcher: hasPath, handler: credentials.before }],
      after: [
        { matcher: hasPath, handler: credentials.after },
        { matcher: ({ path }) => path === "/sign-out", handler: confirmSignOut },
      ],
    },
  } satisfies BetterAuthPlugin;
}

/** Better Auth builds its internal adapter anew after the plugins' `init`, so this wraps it on assignment. */
function wrapInternalAdapter(context: AuthContext, wrap: (inner: InternalAdapter) => InternalAdapter): void {
  let wrapped = wrap(context.internalAdapter);
  Object.defineProperty(context, "internalAdapter", {
    enumerable: true,
    configurable: true,
    get: () => wrapped,
    set(inner: InternalAdapter) {
      wrapped = wrap(inner);
    },
  });
}
