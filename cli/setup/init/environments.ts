import { readDescription } from "../../../stacks/description/environment.ts";
import { listProblems } from "../../../stacks/description/problems.ts";
import { randomSecretNames } from "../../../stacks/secrets/names.ts";
import { Failure } from "../../terminal/failure.ts";
import type { App } from "./app.ts";

export interface Choices {
  readonly domain?: string;
  readonly engine?: string;
  readonly image?: string;
  readonly port: string;
  readonly healthPath: string;
}

export const PRODUCTION_SECRETS_FILE = ".env.firsthop.production";

/** Holds the flags to the description's own rules, and returns the secrets that production will need. */
export function checkChoices({ domain, engine, image, port, healthPath }: Choices): string[] {
  const app = { image, port: Number(port) || port, healthPath };
  const { environment, problems } = readDescription("production", { domain, engine, app });
  if (!environment || problems.length > 0)
    throw new Failure(`Nothing was written:\n${listProblems(problems)}`);
  return randomSecretNames(environment);
}

export function environmentsFile(
  { name }: App,
  { domain, engine, image, port, healthPath }: Choices,
): string {
  const quoted = (text: string) => JSON.stringify(text.trim());
  const setting = (key: string, value: string | undefined, example: string) =>
    value ? `${key}: ${quoted(value)},` : `// ${key}: ${quoted(example)},`;
  const source = image
    ? `image: ${quoted(image)}`
    : 'build: { context: ".", args: { NODE_IMAGE: process.env.FIRSTHOP_NODE_IMAGE } }';
  return `import { type AppDescription, synthesize } from "firsthop/stacks";

const app: AppDescription = {
  ${source},
  port: ${Number(port)},
  healthPath: ${quoted(healthPath)},
  // migrate: ["node", "migrate.js"],
};

synthesize({
  dev: { name: "${name}-dev", app },

  production: {
    name: "${name}-production",
    ${setting("domain", domain, "app.example.com")}
    ${setting("engine", engine, "ssh://deploy@host.example.com")}
    app: { ...app, replicas: 2 },
    secretsFile: "${PRODUCTION_SECRETS_FILE}",
    // The state holds secrets. A team keeps it in a backend that locks and encrypts:
    // backend: { s3: { bucket: "state", key: "${name}", region: "us-east-1", encrypt: true, use_lockfile: true } },
  },
});
`;
}
