import type { BetterAuthOptions, BetterAuthPlugin } from "better-auth";
import { bridgeOf } from "../bridge.ts";
import type { Limiter } from "../limiter.ts";
import { checkArgument } from "../options.ts";
import { requestScope } from "../request-scope.ts";
import { duration } from "../settings/check.ts";
import type { Duration } from "../settings/duration.ts";
import { objectOf } from "../settings/shapes.ts";
import { accountResolver, usernameNormalizer } from "./accounts.ts";
import { cacheSessions } from "./cached-sessions.ts";
import { ChangeLog, changeLogSchema } from "./change-log.ts";
import { checkSettings } from "./check-settings.ts";
import { copyStore } from "./copy-store.ts";
import { credentialHooks } from "./credential-calls.ts";
import { listEverySession } from "./every-session.ts";
import { ownRules } from "./own-rules.ts";
import { forgetDevicesOnChange } from "./password-changes.ts";
import { confirmSignOut } from "./sign-out.ts";
import type { AuthContext, InternalAdapter } from "./types.ts";
import { checkVersion } from "./version.ts";

export const PLUGIN_ID = "firsthop";

export interface PluginOptions {
  /** Keeps `session.cookieCache`, with which a copied cookie outlives a sign-out. At least its `maxAge`. */
  readonly acceptSignOutDelay?: Duration;
}

/**
 * The Better Auth plugin: limits `auth.api.*` calls and any request that the limiter has not seen, keeps sessions
 * in the limiter's Valkey, and makes sign-out hold. List it before a framework's cookie plugin. It adds one table, `sessionChange`.
 *
 * @example
 * betterAuth({ database, plugins: [firsthop(limiter), tanstackStartCookies()] });
 */
export function firsthop(limiter: Limiter, options: PluginOptions = {}) {
  const bridge = bridgeOf(limiter);
  checkArgument("firsthop", options, objectOf({ acceptSignOutDelay: duration }), "options");
  const credentials = credentialHooks(bridge);
  const copies = copyStore(limiter.client);
  let enforceOwnRules: ReturnType<typeof ownRules> | undefined;
  // Pathless endpoints exist only on the server, and none is a credential endpoint.
  const hasPath = ({ path }: { path?: string }) => Boolean(path);

  return {
    id: PLUGIN_ID,
    schema: changeLogSchema,
    options: { limiter: () => limiter },

    init(context) {
      checkVersion(context.version);
      checkSettings(context, bridge, options.acceptSignOutDelay);
      enforceOwnRules = ownRules(context, bridge);
      const changes = new ChangeLog(context.adapter);
      // On a timer, so that a script which only imports the app's auth opens no connection.
      setTimeout(async () => {
        if (await changes.isMissing()) bridge.report({ type: "no-session-table" });
      }, 100).unref();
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
          // Whoever resets a password may be doing so to be rid of a thief. An app that says false keeps that.
          emailAndPassword: { revokeSessionsOnPasswordReset: true } as BetterAuthOptions["emailAndPassword"],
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

    async onRequest(request) {
      const screened = requestScope.getStore() ? undefined : await bridge.screen(request);
      const response = screened ?? (await enforceOwnRules?.(request));
      return response && { response };
    },

    hooks: {
      before: [{ matcher: hasPath, handler: credentials.before }],
      after: [
        { matcher: hasPath, handler: credentials.after },
        { matcher: ({ path }) => path === "/get-session", handler: credentials.afterGetSession },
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
