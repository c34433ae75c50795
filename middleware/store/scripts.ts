/** Runs the scripts in lua/, each of which says at its top what it takes and gives. */
import type { Redis } from "ioredis";
import { LUA } from "./lua/sources.gen.ts";
import { type Check, KEY_PREFIX, type Meter, SLOT_WAIT_MS } from "./meter.ts";

/** The bytes that all counters take. */
export const USAGE_KEY = `${KEY_PREFIX}ledger`;
const LARGEST_COUNT = 2 ** 32 - 1;

/** The counters have a cap of their own, so they go on in a Valkey that the app's data has filled. */
export const WRITING = "#!lua flags=allow-oom";
const SHEBANGS = { decide: WRITING, settle: WRITING, count: "#!lua flags=no-writes" };
type Script = keyof typeof SHEBANGS;
type Command = (args: readonly string[]) => Promise<unknown[]>;

function link(script: Script): string {
  const { loader, bans: _standsAlone, ...files } = LUA;
  const modules = Object.entries(files)
    .filter(([name]) => !(name in SHEBANGS))
    .map(([name, code]) => `${name} = function()\n${code}\nend,`);
  return [SHEBANGS[script], loader, "modules = {", ...modules, "}", files[script]].join("\n");
}

/** The keys and meters of one call, as they are gathered. */
export class ScriptInput {
  /** The first is for the number of keys. */
  readonly args = ["", USAGE_KEY];
  readonly meters: Meter[] = [];

  addKey({ key }: Check): void {
    this.args.push(key);
  }

  /** Lua counts from 1. */
  indexOf(meter: Meter): number {
    return this.meters.indexOf(meter) + 1 || this.meters.push(meter);
  }
}

export class Scripts {
  readonly #commands = {} as Record<Script, Command>;
  readonly #common: string;
  readonly #clock: (() => number) | undefined;

  constructor(client: Redis, capBytes: number, clock?: () => number) {
    for (const script of Object.keys(SHEBANGS) as Script[]) {
      const name = `firsthop_${script}`;
      client.defineCommand(name, { lua: link(script) });
      this.#commands[script] = (Reflect.get(client, name) as Command).bind(client);
    }
    this.#common = `"cap":${capBytes},"database":${client.options.db ?? 0}`;
    this.#clock = clock;
  }

  /** `fields` is the script's own part of the JSON. Text is joined by hand because every request pays for it. */
  run(script: Script, { args, meters }: ScriptInput, fields: string): Promise<unknown[]> {
    const now = this.#clock ? `"now":${this.#clock()},` : "";
    args[0] = String(args.length - 1);
    args.push(`{${now}${this.#common},"meters":[${meters.map(encoded).join()}],${fields}}`);
    return this.#commands[script](args);
  }
}

const encodedMeters = new WeakMap<Meter, string>();

function encoded(meter: Meter): string {
  let json = encodedMeters.get(meter);
  if (json === undefined) {
    json = JSON.stringify(fieldsOf(meter));
    encodedMeters.set(meter, json);
  }
  return json;
}

function fieldsOf(meter: Meter): object {
  const { kind, limit, windowMs: window, shadow } = meter;
  const common = { kind, limit: Math.min(limit, LARGEST_COUNT), window, shadow };
  if (kind === "window") return { ...common, grain: grainFor(window), slot: meter.slotMs };
  if (kind === "slots") return { ...common, wait: SLOT_WAIT_MS };
  const { firstLockMs: firstLock, maxLockMs: maxLock } = meter;
  return { ...common, grain: grainFor(Math.max(window, maxLock)), firstLock, maxLock };
}

/** The width of an expiry bucket. Powers of two keep the buckets few, however many windows there are. */
function grainFor(lifetimeMs: number): number {
  return 2 ** Math.max(8, Math.floor(Math.log2(lifetimeMs / 4)));
}
