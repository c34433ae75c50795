/** The variables that the app's build command gets in the generated Dockerfile. */
import { ACTIONS_KEY, ACTIONS_KEY_VERSION } from "../../../stacks/secrets/server-actions.ts";
import type { Server } from "./server.ts";

export interface BuildVariables {
  /** Lines of the Dockerfile. They come after the packages are installed, so that a new value installs nothing. */
  readonly instructions: readonly string[];
  /** Options of the build's `RUN`. */
  readonly mounts: readonly string[];
  /** Shell commands that run first in that `RUN`, and export what the builds need. */
  readonly exports: readonly string[];
}

export function buildVariables({ auth, framework, variables }: Server): BuildVariables {
  const { hasServerActions } = framework;
  return {
    instructions: [
      "# A build gets no database and none of the app's secrets. These satisfy code that looks for them as it loads.",
      "ENV DATABASE_URL=postgres://no-database-in-a-build.invalid/app SKIP_ENV_VALIDATION=1",
      ...variables.publicUrls.map((name) => `ARG ${name}`),
      ...(hasServerActions
        ? [
            "# With the same key, Server Actions keep their IDs. The build cache ignores a secret, but not its version.",
            `ARG ${ACTIONS_KEY_VERSION}`,
          ]
        : []),
    ],
    mounts: hasServerActions ? [`--mount=type=secret,id=${ACTIONS_KEY}`] : [],
    exports: [
      // Random, in case a bundler writes it into the app.
      ...(auth ? ['export BETTER_AUTH_SECRET=$(node -p "crypto.randomUUID()")'] : []),
      ...(hasServerActions ? [`export ${ACTIONS_KEY}=$(cat /run/secrets/${ACTIONS_KEY} 2>/dev/null)`] : []),
    ],
  };
}
