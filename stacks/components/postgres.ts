import {
  OLD_IMAGES_VOLUME,
  POSTGRES,
  POSTGRES_HEALTH_COMMAND,
  postgresArguments,
  postgresEnv,
  postgresSharedMemoryMb,
} from "../../postgres/config.ts";
import { preloadArguments } from "../../postgres/extensions.ts";
import { upgradeCommand } from "../../postgres/fit.ts";
import { postgresStartArguments } from "../../postgres/start-script.ts";
import type { Environment } from "../description/environment.ts";
import { folderInTag, statedMajor } from "../description/postgres-image.ts";
import { readScript } from "../scripts.ts";
import { secret } from "../secrets/names.ts";
import { expression, literal } from "../terraform/templates.ts";
import type { Kind, Workload } from "./component.ts";
import { type Connection, OWN_BACKUPS, STORE, withPassword } from "./store.ts";
import { supervisor, watchedCheck } from "./supervised.ts";

export const POSTGRES_HOST = "postgres";

export const postgresKind: Kind = {
  role: "postgres",
  lifecycle: "server",
  title: "Postgres",
  interruption: {
    plan: "requests that need the database fail until Postgres is back",
    repair: "its volume is kept, and queries fail for a few seconds",
  },
  data: { directory: POSTGRES.volumeDirectory, variable: "PGDATA" },
  backup: {
    part: "postgres",
    absence({ id, postgres }) {
      if (postgres === "external") return `${id} uses an external Postgres, ${OWN_BACKUPS}`;
      return postgres ? undefined : `${id} has no Postgres`;
    },
  },
  place: "data",
  // psql would otherwise run on after an error in a script, and exit with 0. A later --set of the user's wins.
  console: ([program = "psql", ...rest]) => ({
    command: [program, ...(program === "psql" ? ["--set=ON_ERROR_STOP=1"] : []), ...rest],
    env: { PGDATABASE: POSTGRES.database },
  }),
  volumes: ({ postgres }) => [{ key: "postgres", used: typeof postgres === "object", guardedAs: "postgres" }],
  *dataRisks(before, after) {
    const text = otherMajorRisk(before, after);
    if (text) yield { text };
  },
  describe(environment) {
    const { postgres } = environment;
    if (typeof postgres !== "object") return [];
    const { image, extensions } = postgres;
    const hasParameters = Object.keys(postgres.parameters).length > 0;
    const encodedArguments = Buffer.from(JSON.stringify(postgresArguments(postgres))).toString("base64");
    const database = {
      image,
      extensions,
      folder: folderInTag(image),
      role: this.role,
      volume: "postgres",
      ...(hasParameters && { tuning: { encodedArguments, memoryMb: postgres.memoryMb } }),
    };
    return [{ image, database, workload: postgresWorkload(environment, postgres) }];
  },
};

/** In Markdown, if the tags of the two images state different major versions. */
export function otherMajorRisk(before: Environment, after: Environment): string | undefined {
  const [from, to] = [before, after].map(
    ({ postgres }) => typeof postgres === "object" && statedMajor(postgres.image),
  );
  if (!from || !to || from === to) return undefined;
  const command = upgradeCommand(after.id, from, to);
  return `Postgres ${to} cannot open the data of ${from}, so the deploy refuses; run \`${command}\``;
}

export function extensionsOf({ postgres }: Environment): readonly string[] {
  return typeof postgres === "object" ? postgres.extensions : [];
}

function postgresWorkload(
  environment: Environment,
  postgres: Extract<Environment["postgres"], object>,
): Workload {
  const settings = { ...postgres, folder: folderInTag(postgres.image) };
  return {
    ...STORE,
    role: "postgres",
    alias: POSTGRES_HOST,
    user: POSTGRES.user,
    entrypoint: [
      ...supervisor({
        volume: POSTGRES.volumeDirectory,
        stopSignal: "INT",
        logFilter: "postgres/log-filter.awk",
      }),
      "sh",
      "-c",
    ],
    command: [
      literal(readScript("postgres/start.sh")),
      "postgres",
      ...postgresStartArguments(settings),
      ...postgresArguments(settings).map(literal),
      ...preloadArguments(postgres.extensions),
    ],
    env: postgresEnv(settings),
    mounts: [{ volume: "postgres", target: POSTGRES.volumeDirectory }],
    // Otherwise each container leaves an empty, anonymous volume behind.
    ...(statedMajor(postgres.image) === 17 && { writable: [OLD_IMAGES_VOLUME] }),
    memoryMb: postgres.memoryMb,
    sharedMemoryMb: postgresSharedMemoryMb(postgres.memoryMb),
    healthCommand: watchedCheck(environment, POSTGRES_HEALTH_COMMAND),
    // SIGTERM would wait for every client to leave.
    stopSignal: "SIGINT",
  };
}

export function postgresConnection({ postgres }: Environment): Connection {
  if (postgres === false) return {};
  if (postgres === "external") return { url: expression(secret("DATABASE_URL")) };
  const { role: user, port, database } = POSTGRES;
  const known = { host: POSTGRES_HOST, port: String(port), user, database };
  return withPassword(known, "POSTGRES_PASSWORD", (address) => `postgres://${address}/${database}`);
}
