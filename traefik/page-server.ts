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

const { program, directory, address } = PAGE_SERVER;

/** Puts itself in the background, once it listens. It gets none of the edge's secrets. */
export const START_PAGE_SERVER = `env -i ${program} httpd -p ${address} -h ${directory} </dev/null >/dev/null`;

/** For the edge's start. */
export const RESUME_PAGE_SERVER = `! ls ${directory}/*.html >/dev/null 2>&1 || ${START_PAGE_SERVER}`;
