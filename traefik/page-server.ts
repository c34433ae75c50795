/**
 * Traefik cannot serve a file, and its image has no other web server. So a copy of busybox in the routes volume
 * serves the maintenance pages, on the edge's own loopback.
 */
import { EDGE, LOOPBACK } from "./layout.ts";

export const PAGE_SERVER = {
  program: `${EDGE.routesDirectory}/busybox`,
  directory: `${EDGE.routesDirectory}/pages`,
  address: `${LOOPBACK}:18503`,
} as const;

/** The arguments of page-server.sh that follow its action. */
export const PAGE_SERVER_ARGUMENTS = [PAGE_SERVER.program, PAGE_SERVER.directory, PAGE_SERVER.address];
