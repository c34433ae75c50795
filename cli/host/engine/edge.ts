/** Talks to Traefik from inside its container, where its API listens. */
import { Readable } from "node:stream";
import type Docker from "dockerode";
import type { Owner } from "../../../stacks/names.ts";
import { GATE_PREFIX } from "../../../traefik/gate.ts";
import { askAdmin, EDGE } from "../../../traefik/layout.ts";
import { maintenanceFiles } from "../../../traefik/maintenance.ts";
import { PAGE_SERVER } from "../../../traefik/page-server.ts";
import type { ServedRoutes } from "../../../traefik/served.ts";
import { exec, execOrFail } from "./exec.ts";

export const RELOAD_TIMEOUT_MS = 15_000;

/** Lists the routes folder and, as Traefik reads folders in it too, the pages. A draft is a page being written. */
const FIND_FILES = `find ${EDGE.routesDirectory} -mindepth 1 -maxdepth 2 \\( ! -path '${EDGE.routesDirectory}/*/*' -o -path '${PAGE_SERVER.directory}/*' ! -name '*.draft' \\)`;

/** Empty if there is none. */
export function readEdgeFile(edge: Docker.Container, path: string): Promise<string> {
  return execOrFail(edge, ["sh", "-c", '[ ! -e "$0" ] || cat "$0"', path]);
}

/** Empty before the first release. */
export function readRoutesFile(edge: Docker.Container): Promise<string> {
  return readEdgeFile(edge, EDGE.routesFile);
}

export async function listRoutesFolder(edge: Docker.Container): Promise<string[]> {
  return (await execOrFail(edge, ["sh", "-c", FIND_FILES])).split("\n").filter(Boolean);
}

/** The files that may be in the routes folder, given the routes file's text. */
export function routesFolderFiles({ name }: Owner, text: string): string[] {
  const { routes, page } = maintenanceFiles(name);
  return [
    EDGE.routesFile,
    ...(text.includes(GATE_PREFIX) ? [] : [EDGE.standInFile]),
    ...[routes, page, PAGE_SERVER.program, PAGE_SERVER.directory],
  ];
}

/** By rename, because Traefik would serve a half-written file. Files that do not belong beside it are removed. */
export async function writeRoutesFile(edge: Docker.Container, owner: Owner, text: string): Promise<void> {
  const spared = routesFolderFiles(owner, text).map((path) => `! -path ${path}`);
  const script = `set -e; umask 077; cat >"$0.draft"; mv -f "$0.draft" "$0"
${FIND_FILES} ${spared.join(" ")} -exec rm -rf {} +`;
  await execOrFail(edge, ["sh", "-c", script, EDGE.routesFile], { stdin: Readable.from([text]) });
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
