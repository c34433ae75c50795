import { APIError, createAuthMiddleware } from "better-auth/api";
import { type ChangeLog, subject } from "./change-log.ts";

/** Better Auth's sign-out logs a failure to delete the session and answers 200 all the same. */
export const confirmSignOut = createAuthMiddleware(async (call) => {
  const context = call.context as typeof call.context & { firsthopChanges: ChangeLog };
  const token = await call.getSignedCookie(context.authCookies.sessionToken.name, context.secret);
  if (!token) return;
  const isGone = () =>
    context.internalAdapter.findSession(token).then(
      (found) => !found,
      () => false,
    );
  if (context.firsthopChanges.has(subject("token", token)) && (await isGone())) return;

  // The browser keeps its cookie, so that the person can try again.
  context.responseHeaders?.delete("set-cookie");
  throw new APIError("SERVICE_UNAVAILABLE", {
    code: "SIGN_OUT_NOT_RECORDED",
    message: "You are still signed in: the sign-out could not be recorded. Try again in a moment.",
  });
});
