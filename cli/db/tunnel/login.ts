/** A role for one tunnel. The shell that makes it, in Postgres's container, drops it when this process falls silent. */
import { createHmac, hash, pbkdf2Sync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { POSTGRES } from "../../../postgres/config.ts";
import { NO_SESSION_LIMITS } from "../../../postgres/parameters.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { exec } from "../../host/engine/exec.ts";
import { afterHeartbeat, heartbeat } from "../../host/lock/heartbeat.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";

export interface Login {
  readonly user: string;
  readonly password: string;
  /** Resolves when the shell has ended or is out of reach. */
  readonly ended: Promise<unknown>;
  /** Ends its sessions and drops it. */
  close(): Promise<void>;
}

const CLOSE_MS = 30_000;
const SCRAM_ITERATIONS = 4096;

const script = (name: string) => readScript(`cli/db/tunnel/${name}`);

export async function openLogin(
  postgres: Docker.Container,
  { database, canWrite }: { readonly database: string; readonly canWrite: boolean },
): Promise<Login> {
  const user = POSTGRES.tunnelRolePrefix + randomBytes(6).toString("hex");
  const password = randomBytes(24).toString("hex");
  const env = {
    TUNNEL_ROLE: user,
    TUNNEL_VERIFIER: scramVerifier(password),
    TUNNEL_DATABASE: database,
    TUNNEL_CAN_WRITE: String(canWrite),
    PGOPTIONS: NO_SESSION_LIMITS.map((setting) => `-c ${setting}`).join(" "),
  };
  const command = [
    ...["sh", "-c", script("hold-login.sh"), "sh", POSTGRES.role, POSTGRES.tunnelRolePrefix],
    ...["create-login.sql", "end-login.sql", "drop-logins.sql"].map(script),
    ...afterHeartbeat(),
  ];
  const [stdin, stdout] = [heartbeat(), new PassThrough()];
  const ended = exec(postgres, command, { env, stdin, stdout, timeoutMs: Infinity }).catch((error) => ({
    code: 1,
    stderr: reasonOf(error),
  }));
  const refusal = await Promise.race([once(stdout, "data").then(() => undefined), ended]);
  if (refusal) throw new Failure(`Postgres made no login for the tunnel: ${refusal.stderr.trim()}`);
  return {
    user,
    password,
    ended,
    async close() {
      stdin.end();
      const { code, stderr } = await Promise.race([ended, sleep(CLOSE_MS, { code: 1, stderr: "no answer" })]);
      if (code !== 0)
        throw new Failure(
          `The tunnel is closed, but its role ${user} may be left (${stderr.trim()}). Nothing outside Postgres's container can use it, and Postgres's next start ends it.`,
        );
    },
  };
}

/** As Postgres stores a password (RFC 5803), so the password itself never leaves this machine. */
function scramVerifier(password: string): string {
  const salt = randomBytes(16);
  const salted = pbkdf2Sync(password, salt, SCRAM_ITERATIONS, 32, "sha256");
  const key = (name: string) => createHmac("sha256", salted).update(name).digest();
  const storedKey = hash("sha256", key("Client Key"), "base64");
  const serverKey = key("Server Key").toString("base64");
  return `SCRAM-SHA-256$${SCRAM_ITERATIONS}:${salt.toString("base64")}$${storedKey}:${serverKey}`;
}
