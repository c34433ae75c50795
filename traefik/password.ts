/** One password in front of a site. */
import { createHash } from "node:crypto";

/** Tells the edge's 401 from the app's. */
export const REALM = "Private site";

/** A request with this header, for the one path that `verify` asks for, takes this user's password and no other. */
export const VERIFIER = { header: "X-Firsthop-Verify", user: "firsthop-verify" } as const;

/** A browser sends no password with a CORS preflight, so that has to reach the app without one. */
export const IS_PREFLIGHT =
  "Method(`OPTIONS`) && HeaderRegexp(`Origin`, `.`) && HeaderRegexp(`Access-Control-Request-Method`, `.`)";

/** In this order. An app may answer any method with its page, so only the status and the harmless headers come back. */
export const PREFLIGHT_MIDDLEWARES = {
  // The buffer sends no body that is declared empty. It takes no request's body either.
  "preflight-buffer": { buffering: { maxRequestBodyBytes: 1, maxResponseBodyBytes: 65_536 } },
  "preflight-headers": {
    headers: {
      customRequestHeaders: { Authorization: "", Cookie: "", Upgrade: "", "X-Http-Method-Override": "" },
      customResponseHeaders: { "Content-Length": "0", Link: "", Location: "", "Set-Cookie": "" },
    },
  },
};

/** Marks a password that `hashed` has yet to hash. Terraform's only hash that Traefik takes differs at each run. */
const UNHASHED = ":{UNHASHED}";

export interface Login {
  readonly user: string;
  readonly password: string;
}

export function askingFor({ user, password }: Login): object {
  return { basicAuth: { users: [user + UNHASHED + password], realm: REALM, removeHeader: true } };
}

/**
 * SHA-1, because Traefik hashes anew for each request, a wrong guess too: with bcrypt, one client within its flood
 * limit could keep the edge busy. Whoever can read the hash can read the site's TLS key and reach the app anyway.
 */
export function hashed(middleware: object): object {
  const { basicAuth } = middleware as { basicAuth?: { users?: unknown } };
  if (!Array.isArray(basicAuth?.users)) return middleware;
  return { ...middleware, basicAuth: { ...basicAuth, users: basicAuth.users.map(hashedLogin) } };
}

function hashedLogin(login: string): string {
  const end = login.indexOf(":");
  if (!login.startsWith(UNHASHED, end)) return login;
  // A secret that came from a file ends in a line break, which nobody can type.
  const password = login.slice(end + UNHASHED.length).replace(/(?<=[^\r\n])[\r\n]+$/, "");
  return `${login.slice(0, end)}:{SHA}${createHash("sha1").update(password).digest("base64")}`;
}
