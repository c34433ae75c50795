import { isDeepStrictEqual } from "node:util";
import type { CertificateStatus } from "../../../agent/health/facts.ts";
import { siteOf } from "../../../stacks/components/site.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import type { Owner } from "../../../stacks/names.ts";
import { EDGE } from "../../../traefik/layout.ts";
import {
  maintenanceFiles,
  maintenanceIn,
  maintenanceRoutes,
  maintenanceText,
  pageOf,
  splitServed,
} from "../../../traefik/maintenance.ts";
import { NO_ROUTES, type Routes } from "../../../traefik/routes.ts";
import { routeDifferences, type ServedRoutes } from "../../../traefik/served.ts";
import { isGuest, type Site } from "../../../traefik/sites.ts";
import { asWritten, routesFileOf, servedFor } from "../../../traefik/written.ts";
import { unmanagedFiles } from "../../host/engine/edge.ts";
import { HIDDEN } from "../../terminal/mask.ts";
import { differences } from "../differences.ts";
import { type Kind, type Mismatch, mismatch } from "./kinds.ts";

export interface EdgeReading {
  readonly files: readonly string[];
  readonly routesFile: string;
  /** Those that have a claim on the edge. Absent on a swarm. */
  readonly sites?: readonly Site[] | undefined;
  /** Its file, and its page as that is served. Absent while there is no file. */
  readonly maintenance?: { readonly text: string; readonly page: string } | undefined;
  readonly served: ServedRoutes;
  readonly certificates: readonly CertificateStatus[];
}

/** Traefik renews well before this, so an ACME certificate this close to its end is stuck. */
const WARNING_DAYS = 14;
const ISSUING_MS = 10 * 60_000;
const SECRET_PLACE = /headers|auth|certificates|plugin|password|token/i;

export function* routesDrift(
  owner: Environment,
  deployed: Routes,
  reading: EdgeReading,
): Generator<Mismatch> {
  const { routesFile, served, sites = [] } = reading;
  const routes = asWritten(owner, siteOf(owner)?.domains ?? [], deployed);
  const guests = sites.filter(isGuest).map(({ name }) => name);
  yield* folderDrift(owner, guests, reading);
  yield* claimDrift(owner, reading);
  const written = parsed(routesFile);
  if (written === undefined) {
    yield mismatch(
      "routes-file",
      routesFileOf(owner),
      "as deployed",
      routesFile ? "not the JSON that was deployed" : "missing or empty",
    );
  }
  for (const { path, before, after } of differences(routes, written ?? routes)) {
    yield setting("routes-file", path.join("."), before, after);
  }
  yield* maintenanceDrift(owner, routes, reading);
  if (!served.routers)
    return yield mismatch("routes-served", "routes", "as deployed", "not even the route to its API");
  const asked = maintenanceIn(reading.maintenance?.text ?? "");
  const { maintenance, rest } = splitServed(owner.name, servedFor(owner, served, guests));
  for (const { path, expected, actual } of [
    ...routeDifferences(routes, rest),
    ...routeDifferences(asked ? maintenanceRoutes(owner.name, asked, routes) : NO_ROUTES, maintenance),
  ]) {
    yield setting("routes-served", path, expected, actual);
  }
}

function* folderDrift(owner: Owner, guests: readonly string[], reading: EdgeReading): Generator<Mismatch> {
  const join = owner.join ?? owner.name;
  const sites = [{ name: join }, owner, ...guests.map((name) => ({ name, join }))];
  for (const file of unmanagedFiles(reading.files, sites)) {
    const found = mismatch("routes-extra-file", file, "absent", "present");
    // It can take a guest's requests as well, but only the owner's repair removes it.
    yield owner.join ? { ...found, remedy: "none" } : found;
  }
}

function* claimDrift(environment: Environment, { sites }: EdgeReading): Generator<Mismatch> {
  const wanted = siteOf(environment)?.domains;
  const held = sites?.find(({ name }) => name === environment.name)?.domains;
  if (sites && wanted && !isDeepStrictEqual(held, wanted))
    yield mismatch("routes-file", `its claim in ${EDGE.sitesDirectory}`, wanted, held ?? "missing");
}

/** Maintenance is no drift while it is what the command would write for the deployed routes. */
function* maintenanceDrift(
  { name }: Owner,
  routes: Routes,
  { maintenance }: EdgeReading,
): Generator<Mismatch> {
  if (!maintenance) return;
  const [files, asked] = [maintenanceFiles(name), maintenanceIn(maintenance.text)];
  if (!asked) return yield mismatch("routes-extra-file", files.routes, "absent", "present");
  const expected = "as firsthop maintenance writes it";
  if (maintenance.text !== maintenanceText(name, asked, routes))
    yield mismatch("routes-file", files.routes, expected, "changed");
  if (maintenance.page !== pageOf(asked))
    yield mismatch("routes-file", files.page, expected, maintenance.page ? "changed" : "not served");
}

/** Whole sections are never shown, as any of them could hold a secret. */
function setting(kind: Kind, path: string, expected: unknown, actual: unknown): Mismatch {
  const shown = (value: unknown) => {
    if (value === undefined || value === "" || value === "present") return value;
    if ([value].flat().some((each) => typeof each === "object")) return "present";
    return SECRET_PLACE.test(path) && typeof value !== "number" ? HIDDEN : value;
  };
  const [before, after] = [shown(expected), shown(actual)];
  return mismatch(kind, path, before, before === after ? "changed" : after);
}

function parsed(text: string): object | undefined {
  try {
    const value = JSON.parse(text);
    return value?.constructor === Object ? value : undefined;
  } catch {
    return undefined;
  }
}

export function* certificateDrift(
  { certificates }: EdgeReading,
  upForMs: number,
  byAcme: boolean,
): Generator<Mismatch> {
  const expected = `valid for ${WARNING_DAYS} days or more`;
  for (const { domain, daysLeft, expires, reason } of certificates) {
    if (daysLeft === null ? upForMs <= ISSUING_MS : daysLeft >= WARNING_DAYS) continue;
    const found = mismatch("certificate", domain, expected, reason ?? `valid until ${expires}`);
    // Rewriting the routes has Traefik order what it lacks, but renews nothing.
    yield byAcme && daysLeft === null ? { ...found, remedy: "apply" } : found;
  }
}
