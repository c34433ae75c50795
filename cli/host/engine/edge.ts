/** Talks to Traefik from inside its container, where its API listens. */

import { Readable } from "node:stream";
import type Docker from "dockerode";
import type { Owner } from "../../../stacks/names.ts";
import { askAdmin, EDGE } from "../../../traefik/layout.ts";
import { maintenanceFiles, RESERVE } from "../../../traefik/maintenance.ts";
import { PAGE_SERVER } from "../../../traefik/page-server.ts";
import type { ServedRoutes } from "../../../traefik/served.ts";
import { routesFileOf, type Served } from "../../../traefik/written.ts";
import { unlessMissing } from "./connect.ts";
import { exec, execOrFail } from "./exec.ts";
import { getFiles } from "./tar.ts";

export const RELOAD_TIMEOUT_MS = 15_000;

/** Lists the routes folder and, as Traefik reads folders in it too, the pages. A draft is a page being written, and another site's may go midway. */
const FIND_FILES = `find ${EDGE.routesDirectory} -mindepth 1 -maxdepth 2 \\( ! -path '${EDGE.routesDirectory}/*/*' -o -path '${PAGE_SERVER.directory}/*' ! -name '*.draft' \\) -print0 2>/dev/null || true`;

/** Empty if there is none. */
export async function readEdgeFile(edge: Docker.Container, path: string): Promise<string> {
  const [content = ""] = (await unlessMissing(getFiles(edge, path))) ?? [];
  return content.toString();
}

/** Empty before the first release. */
export function readRoutesFile(edge: Docker.Container, owner: Owner): Promise<string> {
  return readEdgeFile(edge, routesFileOf(owner));
}

export async function listRoutesFolder(edge: Docker.Container): Promise<string[]> {
  return pathsIn(await execOrFail(edge, ["sh", "-c", FIND_FILES]));
}

const pathsIn = (listing: string) => listing.split("\0").filter(Boolean);

/** The routes come first, so that a site in maintenance is never open while they are removed in this order. */
export function filesOf(site: Served): string[] {
  const { routes, page } = maintenanceFiles(site.name);
  return [routesFileOf(site), `${routesFileOf(site)}.draft`, routes, page];
}

/** Those of `files` that are neither the edge's nor a site's. */
export function unmanagedFiles(files: readonly string[], sites: readonly Served[]): string[] {
  const shared = [EDGE.sitesDirectory, PAGE_SERVER.program, PAGE_SERVER.directory, RESERVE.file];
  const known = [...sites.flatMap(filesOf), ...shared];
  return files.filter((file) => !known.includes(file));
}

/** By rename, because Traefik would serve a half-written file. Returns what is in the folder then. */
export async function writeRoutesFile(edge: Docker.Container, owner: Owner, text: string): Promise<string[]> {
  const script = `set -e; umask 077; cat >"$0.draft"; mv -f "$0.draft" "$0"
${FIND_FILES}`;
  const stdin = Readable.from([text]);
  return pathsIn(await execOrFail(edge, ["sh", "-c", script, routesFileOf(owner)], { stdin }));
}

/** Empty where the routes in force have no route to the API. */
export async function servedRoutes(edge: Docker.Container): Promise<ServedRoutes> {
  const { code, stdout } = await exec(edge, askAdmin("/api/rawdata"));
  return code === 0 ? JSON.parse(stdout) : {};
}

type Endpoint = { readonly address: string; readonly port: string };

export interface Connection {
  /** Traefik's end. */
  readonly local: Endpoint;
  readonly peer: Endpoint;
}

/** The open connections that Traefik has to the given IPv4 addresses. */
export async function connectionsTo(
  edge: Docker.Container,
  addresses: readonly string[],
): Promise<Connection[]> {
  const table = await execOrFail(edge, ["netstat", "-tn"]);
  const endpoint = (text: string): Endpoint => {
    const [address = "", port = ""] = text.replace(/^::ffff:/, "").split(":");
    return { address, port };
  };
  return table
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .flatMap(([, , , local = "", peer = "", state]) =>
      state === "ESTABLISHED" ? [{ local: endpoint(local), peer: endpoint(peer) }] : [],
    )
    .filter(({ peer }) => addresses.includes(peer.address));
}
