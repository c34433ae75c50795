/** Carries one client's connection to Postgres, which checks its password. */
import type { Socket } from "node:net";
import type Docker from "dockerode";
import { POSTGRES } from "../../../postgres/config.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { exec } from "../../host/engine/exec.ts";
import { reasonOf } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import { admit } from "./startup.ts";

export async function relay(client: Socket, postgres: Docker.Container, user: string): Promise<void> {
  // A client may go away at any moment.
  client.on("error", () => {});
  try {
    if (!(await admit(client, user))) return;
    const command = ["sh", "-c", readScript("cli/db/tunnel/relay.sh"), "sh", String(POSTGRES.port)];
    const { code, stderr } = await exec(postgres, command, {
      stdin: client,
      stdout: client,
      timeoutMs: Infinity,
    });
    if (code !== 0 && stderr) log(`Warning: a connection did not reach Postgres: ${stderr.trim()}`);
  } catch (error) {
    if (!client.destroyed) log(`Warning: a connection was lost: ${reasonOf(error)}`);
  } finally {
    client.destroySoon();
  }
}
