import { APIError, createAuthMiddleware } from "better-auth/api";
import type { Bridge, ChargedCall } from "../bridge.ts";
import { findEndpoint } from "../credentials/endpoints.ts";
import { requestScope } from "../request-scope.ts";
import { accountOf, browserSession } from "./accounts.ts";
import { isAPIError } from "./version.ts";

/** Left on a call's context by the first hook for the second. */
interface Pending {
  firsthop?: { settle: ChargedCall["settle"]; startedAt: number };
}

interface Call {
  request?: Request | undefined;
  headers?: Headers | undefined;
}

/** Hooks that hold `auth.api.*` calls to the limits of the endpoints they stand for. */
export function credentialHooks(bridge: Bridge) {
  const before = createAuthMiddleware(async (call) => {
    const scope = requestScope.getStore();
    const request = requestBehind(call, scope?.request);
    const overHttp = "_flag" in call && call._flag === "router";
    const method = overHttp ? call.request?.method : undefined;
    // A direct call's reset token may be in its query, which is not the request's.
    const body = call.query?.token
      ? { ...call.body, token: call.body?.token || call.query.token }
      : call.body;

    const wasCharged = overHttp && call.request && bridge.wasCharged(call.request, call.path);
    // Under Start and Next.js, `charge` takes over the limiter's own attempt, and so gives it the exact outcome.
    const attempt =
      wasCharged && !(scope && bridge.visits.of(request))
        ? alreadyCharged(bridge, request, call.path)
        : await bridge.charge(request, { path: call.path, body, method });

    if (attempt?.refusal) {
      if (scope) scope.refusal = attempt.refusal.clone();
      if (overHttp || ("asResponse" in call && call.asResponse)) return attempt.refusal;
      throw await asError(attempt.refusal);
    }
    (call.context as Pending).firsthop = attempt && { settle: attempt.settle, startedAt: Date.now() };
  });

  const after = createAuthMiddleware(async (call) => {
    const { returned, newSession, firsthop: pending } = call.context as typeof call.context & Pending;
    if (!pending) return;
    const status = isAPIError(returned) ? returned.statusCode : 200;
    // `newSession` is also set when an old session is extended, which proves nothing.
    const signedIn =
      status < 400 && newSession && newSession.session.createdAt.getTime() >= pending.startedAt;
    // The change has revoked the account's device cookies, and this browser has just given the password.
    const changer = status < 400 && call.path === "/change-password" && call.context.session;
    const proved = signedIn ? newSession : changer;
    const cookie = await pending.settle({
      status,
      code: isAPIError(returned) ? returned.body?.code : undefined,
      account: proved ? accountOf(proved.user) : undefined,
    });
    if (cookie) call.responseHeaders.append("set-cookie", cookie);
  });

  const afterGetSession = createAuthMiddleware(async (call) => {
    const request = requestBehind(call, requestScope.getStore()?.request);
    const session = call.context.session && browserSession(request, call.context.session);
    const cookie = session && (await bridge.recognize(request, session));
    if (cookie) call.responseHeaders.append("set-cookie", cookie);
  });

  return { before, after, afterGetSession };
}

/** The address comes from the request being served, and the account from the cookies that the call was given. */
function requestBehind({ request, headers }: Call, served = request): Request {
  if (!served) return new Request("http://localhost", { headers });
  const replaced = ["cookie", "authorization"].filter(
    (name) => headers?.has(name) && headers.get(name) !== served.headers.get(name),
  );
  if (replaced.length === 0) return served;
  const merged = new Request(served.url, { headers: served.headers });
  for (const name of replaced) merged.headers.set(name, headers?.get(name) ?? "");
  return Object.assign(merged, { ip: (served as { ip?: string }).ip });
}

/** The limiter learns the outcome from the status. Only Better Auth knows whom a link or a sign-up signed in. */
function alreadyCharged(bridge: Bridge, request: Request, path: string): ChargedCall | undefined {
  if (!findEndpoint(request.method, path)) return undefined;
  return { settle: async ({ account }) => account && bridge.vouch(request, account) };
}

async function asError(refusal: Response): Promise<APIError> {
  const body = (await refusal.json()) as { message: string };
  return new APIError(refusal.status === 429 ? "TOO_MANY_REQUESTS" : "FORBIDDEN", body, refusal.headers);
}
