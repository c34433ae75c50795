import type { App, PackageManager } from "./app.ts";

/** Debian rather than Alpine: more packages ship native builds for it. */
const NODE_IMAGE = "node:22.22.3-slim";

/** npm keeps a development package that is also an optional peer, as these are of firsthop. */
const DROP_DEPLOY_TOOLS = "rm -rf node_modules/cdktf node_modules/@cdktf";

const INSTALL: Record<PackageManager, { all: string; production: string; build: string }> = {
  npm: {
    all: "npm ci --include=dev",
    production: `npm ci --omit=dev && ${DROP_DEPLOY_TOOLS}`,
    build: "npm run build",
  },
  pnpm: {
    all: "corepack pnpm install --frozen-lockfile",
    production: "CI=true corepack pnpm install --frozen-lockfile --prod",
    build: "corepack pnpm run build",
  },
  yarn: {
    all: "corepack yarn install",
    production: "corepack yarn install",
    build: "corepack yarn run build",
  },
  bun: {
    all: "npx --yes bun install --frozen-lockfile",
    production: "npx --yes bun install --frozen-lockfile --production",
    build: "npx --yes bun run build",
  },
};

export function dockerfile({ packageManager, scripts, main }: App): string {
  const install = INSTALL[packageManager];
  const steps = scripts.build ? [install.all, install.build, install.production] : [install.production];
  // Without npm in between, the app is the one that gets the stop signal.
  const direct = /^node( [\w./=@-]+)+$/.test(scripts.start ?? "") ? scripts.start?.split(" ") : undefined;
  const command = direct ?? (scripts.start ? ["npm", "start"] : ["node", main ?? "server.js"]);
  return `ARG NODE_IMAGE=${NODE_IMAGE}

FROM \${NODE_IMAGE} AS build
WORKDIR /app
COPY . .
RUN --mount=type=cache,target=/root/.npm ${[...new Set(steps)].join(" && ")}

FROM \${NODE_IMAGE}
# The container's file system is read-only, but for /tmp.
ENV NODE_ENV=production npm_config_cache=/tmp/npm npm_config_update_notifier=false
WORKDIR /app
COPY --from=build --chown=node:node /app .
USER node
CMD ${JSON.stringify(command).replaceAll('","', '", "')}
`;
}
