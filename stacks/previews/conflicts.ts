import { baseOf, isWildcard } from "../../traefik/hosts.ts";
import { hostsOf } from "../description/guests.ts";
import type { Problem } from "../description/problems.ts";
import type { Environment } from "../description/schema.ts";
import { deploySecretNames, describedSecretNames, secretNames } from "../secrets/names.ts";

/** Terraform has no workspaces on these, or none that a command can add and remove. */
const ONE_STATE = ["http", "remote"];

export function* previewConflicts(environment: Environment): Generator<Problem> {
  const { app, backend, previews, swarm } = environment;
  if (!previews || !app) return;
  const refuse = (key: string, message: string) => ({ path: `previews${key}`, message });
  if (swarm)
    yield refuse(
      "",
      "A preview is a guest on the edge, and a swarm's takes none. Use an environment on one host.",
    );
  for (const type of ONE_STATE.filter((each) => backend?.[each]))
    yield refuse(
      "",
      `Each needs a state of its own, and the ${type} backend holds one. Use another, such as pg or s3.`,
    );
  if (hostsOf(environment).includes(previews.domain))
    yield refuse(".domain", `The environment serves "${previews.domain}" itself. Use a domain outside it.`);

  const used = describedSecretNames({
    ...environment,
    app: { ...app, env: { ...app.env, ...previews.env } },
  });
  const known = [...used, ...secretNames(environment)];
  for (const name of previews.secrets.filter((each) => !known.includes(each)))
    yield refuse(".secrets", `${name} is no secret of this environment. Correct it, or remove it.`);
  for (const name of deploySecretNames(environment)) {
    if (!used.includes(name) || previews.secrets.includes(name)) continue;
    yield refuse(
      ".secrets",
      `The deploy needs the real ${name}, and a preview's code would get it too. List it here, or give the app a secret of another name.`,
    );
  }
}

/** Better Auth takes a wildcard for any depth, and a preview runs code that nobody has reviewed yet. */
export function* trustedPreviews(environments: readonly Environment[]): Generator<Problem> {
  const trusting = environments.filter(({ app }) => app && !("BETTER_AUTH_TRUSTED_ORIGINS" in app.env));
  for (const { id, previews } of environments) {
    for (const { id: other, domains } of previews ? trusting : []) {
      const wildcard = domains
        .filter(isWildcard)
        .find((each) => previews?.domain.endsWith(`.${baseOf(each)}`));
      if (!wildcard) continue;
      yield {
        path: `${id}.previews.domain`,
        message: `"${previews?.domain}" is under "${wildcard}", so ${other} would let a preview's pages act for its signed-in users. Give previews a domain outside it, or list the origins to trust in ${other}'s app.env.BETTER_AUTH_TRUSTED_ORIGINS.`,
      };
    }
  }
}
