import { ALIVE_PATH, type Env, HEALTH_PASS_HEADER, readEnv } from "../env.ts";
import { sameBytes } from "./client-address.ts";
import { canonicalPath, pathOf } from "./path.ts";

/** Tells the deployment's own health checks from other requests: they read one path, and carry its pass. */
export function healthCheckRecognizer(env: Env): (request: Request) => boolean {
  const pass = readEnv(env, "FIRSTHOP_HEALTH_PASS");
  const [, path] = /^(\/\S*) \S+$/.exec(pass ?? "") ?? [];
  if (!pass || !path) return () => false;
  const expected = Buffer.from(pass);
  const paths = [canonicalPath(pathOf(path)), ALIVE_PATH];
  return ({ method, headers, url }) =>
    (method === "GET" || method === "HEAD") &&
    sameBytes(expected, Buffer.from(headers.get(HEALTH_PASS_HEADER) ?? "")) &&
    paths.includes(canonicalPath(pathOf(url)));
}
