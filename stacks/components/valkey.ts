import { VALKEY, valkeyConfig, valkeyContainerMemoryMb } from "../../valkey/config.ts";
import { VALKEY_CONFIG_VARIABLE, VALKEY_START_ARGUMENTS, valkeyCli } from "../../valkey/scripts.ts";
import type { Environment } from "../description/environment.ts";
import { readScript } from "../scripts.ts";
import { secret } from "../secrets/names.ts";
import { expression, literal } from "../terraform/templates.ts";
import type { Kind, Workload } from "./component.ts";
import { type Connection, OWN_BACKUPS, STORE, withPassword } from "./store.ts";
import { supervisor, watchedCheck } from "./supervised.ts";

export const VALKEY_HOST = "valkey";

export const valkeyKind: Kind = {
  role: "valkey",
  lifecycle: "server",
  title: "Valkey",
  interruption: {
    plan: "until Valkey is back, each replica limits on its own, and queues wait",
    repair: "its volume is kept, and sessions and queues pause",
  },
  data: { directory: VALKEY.dataDirectory },
  backup: {
    part: "valkey",
    absence: ({ id, valkey }) => {
      if (!valkey) return `${id} has no Valkey`;
      return valkey === "external" ? `${id} uses an external Valkey, ${OWN_BACKUPS}` : undefined;
    },
  },
  place: "data",
  console: (words) => ({
    command: (words[0] ?? "valkey-cli") === "valkey-cli" ? valkeyCli(...words.slice(1)) : words,
  }),
  volumes: ({ valkey }) => [{ key: "valkey", used: typeof valkey === "object", guardedAs: "valkey" }],
  *dataRisks({ valkey: had }, { valkey: has }) {
    if (had && has && typeof had !== typeof has)
      yield { name: "valkey", text: "the app gets another Valkey, and no sessions or queues move with it" };
    else if (typeof had === "object" && typeof has === "object" && has.maxMemoryMb < had.maxMemoryMb)
      yield { name: "valkey", text: "Valkey gets less memory, and refuses writes if it already holds more" };
  },
  describe(environment) {
    const { valkey } = environment;
    return typeof valkey === "object"
      ? [{ image: valkey.image, workload: valkeyWorkload(environment, valkey) }]
      : [];
  },
};

function valkeyWorkload(
  environment: Environment,
  { maxMemoryMb }: Extract<Environment["valkey"], object>,
): Workload {
  return {
    ...STORE,
    role: "valkey",
    alias: VALKEY_HOST,
    user: VALKEY.user,
    entrypoint: [...supervisor({ volume: VALKEY.dataDirectory, stopSignal: "TERM" }), "sh", "-c"],
    command: [literal(readScript("valkey/start.sh")), "valkey", ...VALKEY_START_ARGUMENTS],
    env: { [VALKEY_CONFIG_VARIABLE]: valkeyConfig({ maxMemoryMb }) },
    mounts: [{ volume: "valkey", target: VALKEY.dataDirectory }],
    memoryMb: valkeyContainerMemoryMb(maxMemoryMb),
    healthCommand: watchedCheck(environment, valkeyCli("ping")),
  };
}

export function valkeyConnection({ valkey }: Environment): Connection {
  if (valkey === false) return {};
  if (valkey === "external") return { url: expression(secret("VALKEY_URL")) };
  const known = { host: VALKEY_HOST, port: String(VALKEY.port), user: VALKEY.appUser, database: "0" };
  return withPassword(known, "VALKEY_PASSWORD", (address) => `redis://${address}`);
}
