/** The variables whose values the team must give or look over. */
import { PUBLIC_ENV, PUBLIC_NAME } from "../../../stacks/resources/build-variables.ts";
import { textOf } from "./app.ts";
import {
  type Choices,
  DEV_SECRETS_FILE,
  ENVIRONMENTS_FILE,
  PRODUCTION_SECRETS_FILE,
} from "./environments.ts";
import type { Server } from "./server.ts";

export function variableSteps({ variables }: Server, { image }: Choices): string[] {
  const { file, wired, copied, unset, secrets, unlisted } = variables;
  const step = (names: readonly string[], text: (list: string) => string) =>
    names.length > 0 ? [text(names.join(", "))] : [];
  const bundled = [...Object.keys({ ...wired, ...copied }), ...unset].filter((name) =>
    PUBLIC_NAME.test(name),
  );
  const dockerfile = textOf("Dockerfile");
  const undeclared = bundled.filter(
    (name) => !new RegExp(`^\\s*ARG\\b.*\\b(${name}|${PUBLIC_ENV})\\b`, "m").test(dockerfile),
  );
  const references = Object.values(wired).map((value) => (typeof value === "string" ? "" : value.from));
  return [
    ...step(
      secrets.filter(({ isRandom }) => !isRandom).map(({ name }) => name),
      (list) =>
        `Fill in ${list} in ${DEV_SECRETS_FILE} and ${PRODUCTION_SECRETS_FILE}. Take any that the app can do without out of app.secrets in ${ENVIRONMENTS_FILE}.`,
    ),
    ...step(
      unset,
      (list) =>
        `Uncomment and fill in those that the app needs in app.env, in ${ENVIRONMENTS_FILE}: ${list}.`,
    ),
    ...step(
      Object.keys(copied),
      (list) => `Check that the values from ${file} suit production, in app.env: ${list}.`,
    ),
    ...step(
      unlisted,
      (list) =>
        `The code also reads ${list}. Add those that the app needs to app.env, or to app.secrets with their values in each environment's secretsFile.`,
    ),
    ...step(undeclared, (list) =>
      image
        ? `A bundler needs ${list} as it builds, so set them where the image is built too.`
        : `A bundler needs ${list} as it builds. For each, add "ARG <name>" to your Dockerfile before the build, which then gets the value from app.env.`,
    ),
    ...(references.includes("valkey.host") && !references.includes("valkey.user")
      ? [
          "Valkey needs a user name and a password. Give the Redis client process.env.VALKEY_URL, which has both.",
        ]
      : []),
  ];
}
