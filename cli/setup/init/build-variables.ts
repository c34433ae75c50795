/** The variables that the app's build command gets in the generated Dockerfile. */
import { NO_POSTGRES, PUBLIC_ENV, SERVER_ENV } from "../../../stacks/resources/build-variables.ts";
import { ACTIONS_KEY, ACTIONS_KEY_VERSION } from "../../../stacks/secrets/server-actions.ts";
import type { Server } from "./server.ts";
import { standInExports } from "./stand-ins.ts";

export interface BuildVariables {
  /** Lines of the Dockerfile. They come after the packages are installed, so that a new value installs nothing. */
  readonly instructions: readonly string[];
  /** Options of the build's `RUN`. */
  readonly mounts: readonly string[];
  /** Shell commands that run first in that `RUN`, and export what the builds need. */
  readonly exports: readonly string[];
}

export function buildVariables({
  auth,
  database,
  framework,
  loadsInBuild,
  sqlite,
  variables,
}: Server): BuildVariables {
  const { hasServerActions } = framework;
  const databaseUrl = database === "postgres" ? NO_POSTGRES : "file:/tmp/no-database-in-a-build.db";
  return {
    instructions: [
      "# A build gets no database and none of the app's secrets. These satisfy code that looks for them as it loads.",
      `ENV DATABASE_URL=${databaseUrl} SKIP_ENV_VALIDATION=1`,
      "# Exports the variables of app.env that a bundler gives the browser, such as NEXT_PUBLIC_ and VITE_ ones.",
      `ARG ${PUBLIC_ENV}`,
      ...(loadsInBuild ? ["# Exports the others, and a stand-in for each secret.", `ARG ${SERVER_ENV}`] : []),
      ...(hasServerActions
        ? [
            "# With the same key, Server Actions keep their IDs. The build cache ignores a secret, but not its version.",
            `ARG ${ACTIONS_KEY_VERSION}`,
          ]
        : []),
    ],
    mounts: hasServerActions ? [`--mount=type=secret,id=${ACTIONS_KEY}`] : [],
    exports: [
      `eval "$${PUBLIC_ENV}"`,
      ...(loadsInBuild ? standInExports(variables.secrets, auth !== undefined) : []),
      // Code that opens the database as it loads needs its folder.
      ...(loadsInBuild && sqlite ? [`mkdir -p ${sqlite.volume}`] : []),
      ...(hasServerActions ? [`export ${ACTIONS_KEY}=$(cat /run/secrets/${ACTIONS_KEY} 2>/dev/null)`] : []),
    ],
  };
}
