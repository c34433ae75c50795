/** Points the user's `docker` command at the engine that firsthop is connected to, whatever its own settings say. */
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type Duplex, pipeline } from "node:stream";
import { connect as connectTls } from "node:tls";
import type Docker from "dockerode";
import { loginServerOf } from "../../../stacks/description/images.ts";
import { configFile, readConfig } from "../../../stacks/engine/docker-config.ts";
import type { Login } from "../../../stacks/steps.ts";
import { run } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";

interface Modem {
  readonly socketPath?: string;
  readonly agent?: { createConnection(): Duplex };
  readonly protocol: string;
  readonly host: string;
  readonly port: number;
  readonly ca?: Buffer;
  readonly cert?: Buffer;
  readonly key?: Buffer;
}

const STEERING = /^(DOCKER_(CONTEXT|TLS|TLS_VERIFY|CERT_PATH|API_VERSION|DEFAULT_PLATFORM)|BUILDX_BUILDER)$/;

export async function checkBuilder(): Promise<void> {
  const outcome = await run("docker", ["buildx", "version"]).catch(() => undefined);
  if (outcome?.code === 0) return;
  throw new Failure(
    `app.build runs "docker build" on this machine, and ${outcome ? "its buildx plugin" : "the docker command"} is missing. Install Docker's client with buildx (no local engine is needed), or name a built image in app.image.`,
  );
}

/** `act` gets the environment to run `docker` in. `logins` are added to the user's own, for that time only. */
export async function withDockerCommand<T>(
  docker: Docker,
  logins: readonly Login[],
  act: (env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "firsthop-"));
  const cleanUp = () => rmSync(folder, { recursive: true, force: true });
  process.once("exit", cleanUp);
  const modem = docker.modem as unknown as Modem;
  // The command takes no options for ssh, so it goes through a socket that this process carries on.
  const socket = modem.socketPath ?? join(folder, "engine.sock");
  const relay = createServer({ allowHalfOpen: true }, (client) =>
    pipeline(client, dial(modem), client, () => {}),
  );
  try {
    if (!modem.socketPath) await once(relay.listen(socket), "listening");
    return await act({
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !STEERING.test(name))),
      ...(logins.length > 0 && configWith(logins, folder)),
      DOCKER_HOST: `unix://${socket}`,
      DOCKER_BUILDKIT: "1",
      DOCKER_CLI_HINTS: "false",
    });
  } finally {
    relay.close();
    cleanUp();
  }
}

function dial({ agent, protocol, host, port, ca, cert, key }: Modem): Duplex {
  if (agent) return agent.createConnection();
  return protocol === "https" ? connectTls({ host, port, ca, cert, key }) : connect({ host, port });
}

function configWith(logins: readonly Login[], folder: string): NodeJS.ProcessEnv {
  const home = dirname(configFile());
  const own = readConfig();
  const each = (value: (login: Login) => unknown) =>
    Object.fromEntries(logins.map((login) => [loginServerOf(login.address), value(login)]));
  const config = {
    ...own,
    auths: {
      ...own.auths,
      ...each(({ username, password }) => ({
        auth: Buffer.from(`${username}:${password}`).toString("base64"),
      })),
    },
    // An empty name means this file, where a credential store would otherwise be asked.
    credHelpers: { ...own.credHelpers, ...each(() => "") },
    cliPluginsExtraDirs: [...(own.cliPluginsExtraDirs ?? []), join(home, "cli-plugins")],
  };
  writeFileSync(join(folder, "config.json"), JSON.stringify(config), { mode: 0o600 });
  // buildx sends only the changed files if it finds its own notes.
  return { DOCKER_CONFIG: folder, BUILDX_CONFIG: process.env.BUILDX_CONFIG || join(home, "buildx") };
}
