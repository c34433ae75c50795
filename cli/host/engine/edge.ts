/** Talks to Traefik from inside its container, where its API listens. */
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { GATE_PREFIX } from "../../../traefik/gate.ts";
import { askAdmin, EDGE } from "../../../traefik/layout.ts";
import type { ServedRoutes } from "../../../traefik/served.ts";
import { exec, execOrFail } from "./exec.ts";

/** Empty before the first release. */
export function readRoutesFile(edge: Docker.Container): Promise<string> {
  return execOrFail(edge, ["sh", "-c", '[ ! -e "$0" ] || cat "$0"', EDGE.routesFile]);
}

/** The files that belong in the routes folder, given the routes file's text. */
export function routesFolderFiles(text: string): string[] {
  return [EDGE.routesFile, ...(text.includes(GATE_PREFIX) ? [] : [EDGE.standInFile])];
}

/** By rename, because Traefik would serve a half-written file. Files that do not belong beside it are removed. */
export async function writeRoutesFile(edge: Docker.Container, text: string): Promise<void> {
  const spared = routesFolderFiles(text).map((path) => `! -path ${path}`);
  const script = `set -e; umask 077; cat >"$0.draft"; mv -f "$0.draft" "$0"
find "$1" -mindepth 1 -maxdepth 1 ${spared.join(" ")} -exec rm -rf {} +`;
  await execOrFail(edge, ["sh", "-c", script, EDGE.routesFile, EDGE.routesDirectory], {
    stdin: Readable.from([text]),
  });
}

/** Empty where the routes in force have no route to the API. */
export async function servedRoutes(edge: Docker.Container): Promise<ServedRoutes> {
  const { code, stdout } = await exec(edge, askAdmin("/api/rawdata"));
  return code === 0 ? JSON.parse(stdout) : {};
}

/** How many open connections Traefik has to the given IPv4 addresses. */
export async function connectionsTo(edge: Docker.Container, addresses: readonly string[]): Promise<number> {
  const table = await execOrFail(edge, ["netstat", "-tn"]);
  return table
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .filter(
      ([, , , , peer = "", state]) =>
        state === "ESTABLISHED" && addresses.includes(peer.replace(/^::ffff:|:\d+$/g, "")),
    ).length;
}
