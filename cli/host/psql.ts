import { Readable } from "node:stream";
import type Docker from "dockerode";
import { NO_SESSION_LIMITS } from "../../postgres/parameters.ts";
import { execOrFail } from "./engine/exec.ts";

/** Runs a script as the superuser, up to its first error. */
export async function runSql(
  server: Docker.Container,
  script: string,
  database: string,
  timeoutMs = Infinity,
): Promise<string> {
  const command = ["psql", "--no-psqlrc", "-qAt", "--set=ON_ERROR_STOP=1", database];
  const unlimited = NO_SESSION_LIMITS.map((setting) => `SET ${setting}; `).join("");
  return (
    await execOrFail(server, command, { stdin: Readable.from([unlimited + script]), timeoutMs })
  ).trim();
}
