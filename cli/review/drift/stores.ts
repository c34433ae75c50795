import { POSTGRES } from "../../../postgres/config.ts";
import { readDirectives } from "../../../stacks/invariants/valkey-directives.ts";
import { VALKEY } from "../../../valkey/config.ts";
import { VALKEY_BACKUP, VALKEY_CONFIG_FILE, VALKEY_OPERATOR } from "../../../valkey/scripts.ts";
import { HIDDEN, hideLikelySecrets } from "../../terminal/mask.ts";
import { without } from "../differences.ts";
import { type Mismatch, mismatch } from "./kinds.ts";

export interface ValkeyReading {
  readonly config: Readonly<Record<string, string>>;
  readonly acl: string;
  readonly configFile: string;
  /** The hashes of the app's passwords, as the last deploy saved them. */
  readonly login?: string;
}

export interface PostgresReading {
  readonly accessFile: string;
  /** Settings made with ALTER SYSTEM. */
  readonly altered: Readonly<Record<string, string>>;
  /** The powers of each role that has any. */
  readonly powers: Readonly<Record<string, string>>;
  /** The listed extensions that the app's database does not have. */
  readonly lacking?: readonly string[];
}

/** Expected where the deployed config is silent. No build has a password or a primary of its own. */
const UNLESS_SET = { requirepass: "", replicaof: "" };

/** Rules that ACL LIST adds or leaves out without changing what a user may do. */
const IMPLIED_RULES = ["sanitize-payload", "alldbs", "resetpass", "resetchannels"];
/** start.sh puts them at the start of the rules. */
const APP_PASSWORDS = new RegExp(`^(user ${VALKEY.appUser} on )(#\\w+ )*`, "m");
const UNITS = { k: 1e3, m: 1e6, g: 1e9, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30 };

export function* valkeyDrift(
  deployedConfig: string,
  { config, acl, configFile, login }: ValkeyReading,
): Generator<Mismatch> {
  const { settings, users } = readDirectives(
    deployedConfig.replace(APP_PASSWORDS, (line, start) => (login ? `${start}${login} ` : line)),
  );
  for (const [name, value] of new Map([...Object.entries(UNLESS_SET), ...settings])) {
    const actual = config[name];
    if (actual === undefined || inBytes(actual) === inBytes(value)) continue;
    const shown = (text: string) => (text && /pass|auth/.test(name) ? HIDDEN : text);
    yield mismatch("valkey-config", name, shown(value), shown(actual));
  }

  const live = readDirectives(acl).users;
  // The start script adds these two, with passwords of its own making.
  const added = [
    [VALKEY_OPERATOR, "~* &* +@all"],
    [VALKEY_BACKUP.user, VALKEY_BACKUP.rules],
  ].flatMap(([user = "", rules = ""]): [string, string[]][] => {
    if (!configFile.includes(`\nuser ${user} `) || users.has(user)) return [];
    const password = live.get(user)?.find((rule) => rule.startsWith("#")) ?? "#";
    return [[user, ["on", password, ...rules.split(" ")]]];
  });
  const wanted = new Map([...users, ...added]);
  for (const user of new Set([...wanted.keys(), ...live.keys()])) {
    const [expected, actual] = [wanted, live].map((all) =>
      without(all.get(user) ?? [], IMPLIED_RULES).join(" "),
    );
    if (expected === actual) continue;
    const [before, after] = [expected, actual].map((rules) => rules?.replace(/([#>])\S+/g, "$1***"));
    yield mismatch("valkey-acl", `user ${user}`, before, before === after ? "another password" : after);
  }

  const addedUsers = new RegExp(`\nuser ${VALKEY_OPERATOR} .*\n(user ${VALKEY_BACKUP.user} .*\n)?$`);
  if (
    configFile.replace(addedUsers, "").replace(APP_PASSWORDS, "$1") !==
    deployedConfig.replace(APP_PASSWORDS, "$1")
  ) {
    yield mismatch("container-files", VALKEY_CONFIG_FILE, "as deployed", "changed");
  }
}

function inBytes(value: string): string {
  const [, amount, unit] = /^(\d+)([kmg]b?)$/.exec(value.toLowerCase()) ?? [];
  return unit ? String(Number(amount) * UNITS[unit as keyof typeof UNITS]) : value.toLowerCase();
}

export function* postgresDrift(
  deployedAccess: string,
  { accessFile, altered, powers, lacking = [] }: PostgresReading,
): Generator<Mismatch> {
  const [expected = [], actual = []] = [deployedAccess, accessFile].map((text) => text.trim().split("\n"));
  if (expected.join() !== actual.join()) {
    yield mismatch("postgres-access", POSTGRES.accessFile, expected, actual.map(hideLikelySecrets));
  }
  for (const [name, value] of Object.entries(altered)) {
    yield mismatch(
      "postgres-config",
      name,
      "not set by ALTER SYSTEM",
      /conninfo|command/.test(name) ? HIDDEN : value,
    );
  }
  for (const [role, granted] of Object.entries(powers))
    yield mismatch("postgres-role", role, "an ordinary login", granted);
  for (const name of lacking) yield mismatch("postgres-extension", name, "present", "missing");
}
