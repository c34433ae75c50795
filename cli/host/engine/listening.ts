/** What an app listens on, for when it cannot be reached. */
import type Docker from "dockerode";
import { BUSYBOX } from "../../../stacks/steps.ts";
import { exec } from "./exec.ts";

/** Docker's name server, which is in every container's network. */
const RESOLVER = "127.0.0.11:";
const EVERY_ADDRESS = /^(0\.0\.0\.0|::):\d+$/;

/** Empty if the container cannot be asked. */
export async function describeListening(container: Docker.Container, port: number): Promise<string> {
  const script = 'echo "$RATE_LIMIT_METRICS_PORT"; exec "$0" netstat -ltn';
  const outcome = await exec(container, [BUSYBOX, "sh", "-c", script, BUSYBOX]).catch(() => undefined);
  if (outcome?.code !== 0) return "";
  const [metricsPort, ...rows] = outcome.stdout.split("\n");
  const sockets = rows
    .flatMap((row) => /^tcp6?\s+\d+\s+\d+\s+(\S+)/.exec(row)?.[1] ?? [])
    .filter((socket) => !socket.startsWith(RESOLVER) && !socket.endsWith(`:${metricsPort}`));
  return listeningAdvice(sockets, port);
}

function listeningAdvice(sockets: readonly string[], port: number): string {
  if (sockets.length === 0) {
    return `It listens on no port. Make it listen on 0.0.0.0:${port}, or raise app.startTimeout if it is slow to start.`;
  }
  const found = `It listens on ${sockets.map((socket) => socket.replace(/^(.*:.*):/, "[$1]:")).join(", ")}`;
  const onPort = sockets.filter((socket) => socket.endsWith(`:${port}`));
  if (onPort.length === 0)
    return `${found}, and app.port is ${port}. Make it listen on $PORT, or change app.port.`;
  if (onPort.some((socket) => EVERY_ADDRESS.test(socket))) return `${found}, as it should.`;
  return `${found}. Make it listen on 0.0.0.0:${port}; many servers take the address from HOST or HOSTNAME, which app.env can set.`;
}
