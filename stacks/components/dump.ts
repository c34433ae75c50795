import { OLD_IMAGES_VOLUME, POSTGRES } from "../../postgres/config.ts";
import { VALKEY } from "../../valkey/config.ts";
import { ANSWER_CALLS, neighboursMount } from "../backups/pipes.ts";
import { READ_POSTGRES, readValkey } from "../backups/readers.ts";
import type { Environment } from "../description/environment.ts";
import { BUSYBOX } from "../steps.ts";
import { expression, literal } from "../terraform/templates.ts";
import { TOOLS_MOUNT } from "./app.ts";
import type { Kind } from "./component.ts";
import { POSTGRES_HOST, postgresKind } from "./postgres.ts";
import { readersPassword } from "./store.ts";
import { VALKEY_HOST, valkeyKind } from "./valkey.ts";

/** Each is named for its store. `writable` covers the image's VOLUMEs, which would be left behind otherwise. */
export function readersOf(environment: Environment) {
  const readers = [
    {
      kind: valkeyKind,
      script: readValkey(VALKEY_HOST, "backup"),
      env: { VALKEYCLI_AUTH: expression(readersPassword("VALKEY_PASSWORD")) } as Record<string, string>,
      writable: [VALKEY.dataDirectory],
      memoryMb: 32,
    },
    {
      kind: postgresKind,
      script: READ_POSTGRES,
      env: {
        ...{ PGHOST: POSTGRES_HOST, PGUSER: POSTGRES.backupRole, PGDATABASE: POSTGRES.database },
        PGPASSWORD: expression(readersPassword("POSTGRES_PASSWORD")),
        // Otherwise Postgres misses a client only when the statement is done, and keeps its locks until then.
        PGOPTIONS: "-c client_connection_check_interval=100ms",
      },
      writable: [POSTGRES.volumeDirectory, OLD_IMAGES_VOLUME],
      // pg_dump holds a whole row, twice over, so it may need what the server needs to send one.
      memoryMb: undefined,
    },
  ];
  return (environment.backups ? readers : []).flatMap(({ kind, memoryMb, ...reader }) =>
    kind.describe(environment).map(({ image, workload }) => {
      return { ...reader, store: kind.role, image, memoryMb: memoryMb ?? workload.memoryMb };
    }),
  );
}

/** Runs a store's own dump program for the backup. It reaches the stores and nothing else, and the backup does not. */
export const dumpKind: Kind = {
  role: "dump",
  lifecycle: "server",
  title: "the backups' reader",
  place: "data",
  describe(environment) {
    return readersOf(environment).map(({ store, image, script, env, writable, memoryMb }) => ({
      ...{ id: `${this.role}_${store}`, setting: "backups", image },
      workload: {
        ...{ role: this.role, user: "65534:65534", env, writable, memoryMb },
        entrypoint: [BUSYBOX, "sh", "-c", literal(ANSWER_CALLS), BUSYBOX],
        command: [literal(script)],
        networks: ["data"],
        mounts: [TOOLS_MOUNT, neighboursMount(store)],
        readOnly: true,
        healthCommand: [BUSYBOX, "true"],
        startTimeoutMs: 60_000,
        stopSignal: "SIGKILL",
        stopTimeoutMs: 30_000,
        init: false,
      },
    }));
  },
};
