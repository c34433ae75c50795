/** How `firsthop verify` gets past `basicAuth` without the site's password. */

import { createHash } from "node:crypto";
import type { AppEnvironment } from "../description/environment.ts";
import { expression } from "../terraform/templates.ts";
import { HEALTH_SECRET } from "./health.ts";

/** Harmless on an app with no limiter. */
const PROBE_PATH = "/api/firsthop-probe";

/** What `verify` asks each domain for. */
export function verifiedPath({ app }: AppEnvironment): string {
  return app.limiter ? PROBE_PATH : app.healthPath;
}

/** It opens that path alone, as `verify` sends it whatever certificate it is shown. */
export const VERIFIER_PASSWORD = expression(`sha256(${HEALTH_SECRET})`);

/** The same, from the health pass that a replica holds. */
export function verifierPassword(healthPass: string): string {
  return createHash("sha256").update(healthPass.replace(/^.* /, "")).digest("hex");
}
