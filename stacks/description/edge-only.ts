/** With `app: false`, an environment is only a Traefik for others to join. */
import { isObject } from "../terraform/templates.ts";
import type { Problem } from "./problems.ts";
import type { Environment } from "./schema.ts";

const IN_IMAGE = "They run the app's image";
const REASONS: Readonly<Record<string, string>> = {
  domain: "Nothing would answer there, as each guest brings its own",
  workers: IN_IMAGE,
  schedules: IN_IMAGE,
  accessories: "Only the app can reach them",
  valkey: "Only the app can reach it",
  postgres: "Only the app can reach it",
  limits: "They are for the app, and each guest has its own",
  basicAuth: "It guards the app, and each guest has its own",
  backups: "They are for the app's data, and each guest has its own",
  previews: "They are copies of the app",
  swarm: "A swarm's edge takes no guests",
};

/** Goes by what was written, as the stores are there by default. */
export function* needingApp({ app, join }: Environment, description: unknown): Generator<Problem> {
  if (app || !isObject(description)) return;
  const refuse = (path: string, reason: string) => ({
    path,
    message: `${reason}, and app is false. Remove this setting, or describe an app.`,
  });
  const isSet = (value: unknown) =>
    Boolean(value) && (typeof value !== "object" || Object.values(value as object).some(Boolean));
  for (const [key, reason] of Object.entries(REASONS)) {
    // An empty section turns these on.
    const isOn = /^(valkey|postgres|swarm)$/.test(key) ? description[key] : isSet(description[key]);
    if (isOn) yield refuse(key, reason);
  }
  if (join) yield refuse("edge.join", "A guest has no Traefik, so nothing would run");
}

/** Where it is served, for a sentence. */
export function whereServed({ app, url }: Environment): string {
  return app ? url : "an edge with no app";
}
