import { Redis } from "ioredis";
import { startValkey } from "../../support/valkey.ts";

/** A stall on a busy machine must not pass for an outage, in which decisions would be local and quick. */
export const PATIENT = "5s";

export const nthAddress = (n) => `10.${(n >> 16) & 255}.${(n >> 8) & 255}.${n & 255}`;

export const limiterEnv = (url) => ({
  VALKEY_URL: url,
  CLIENT_IP_HEADER: "X-Real-Ip",
  RATE_LIMIT_SECRET: "a-secret-for-the-benchmark",
});

export const writeFrom = (address) =>
  new Request("http://app.test/api/things", { method: "POST", headers: { "x-real-ip": address } });

export async function plainClient(url, options) {
  const client = new Redis(url, { lazyConnect: true, enableOfflineQueue: false, ...options });
  await client.connect();
  return client;
}

export async function infoField({ admin }, field) {
  return new RegExp(`^${field}:(.*)`, "m").exec(await admin.info())[1];
}

/** Commands so far whose name matches, those that scripts make included. */
export async function commandCount({ admin }, names) {
  const stats = [...(await admin.info("commandstats")).matchAll(/cmdstat_(\S+?):calls=(\d+)/g)];
  return stats.filter(([, name]) => names.test(name)).reduce((sum, [, , calls]) => sum + Number(calls), 0);
}

export async function cpuSeconds({ admin }) {
  const times = (await admin.info("cpu")).matchAll(/^used_cpu_(?:sys|user):(.*)/gm);
  return [...times].reduce((sum, [, seconds]) => sum + Number(seconds), 0);
}

export async function describeValkey(valkey) {
  return [`Valkey ${await infoField(valkey, "valkey_version")}`];
}

/** Runs a section on a Valkey of its own, with AOF on. */
export async function withValkey(section) {
  const valkey = await startValkey();
  try {
    // A rewrite would fork in the middle of one contender's turn.
    await valkey.admin.config("SET", "auto-aof-rewrite-percentage", "0");
    return { software: await describeValkey(valkey), ...(await section(valkey)) };
  } finally {
    await valkey.close();
  }
}
