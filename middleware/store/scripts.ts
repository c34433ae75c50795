/** Runs the scripts in lua/, each of which says at its top what it takes and gives. */
import type { Redis } from "ioredis";
import { LUA } from "./lua/sources.gen.ts";
import { type Check, KEY_PREFIX, type Meter, SLOT_WAIT_MS } from "./meter.ts";

export const LEDGER_KEY = `${KEY_PREFIX}ledger`;
const LARGEST_COUNT = 2 ** 32 - 1;

/** A shebang makes Valkey refuse a script when it is full; without one, a script writes past `maxmemory`. */
const SHEBANGS = { decide: "#!lua", settle: "#!lua", count: "#!lua flags=no-writes" };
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
  readonly args = ["", LEDGER_KEY];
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
      // Apart from the name that an older copy of the limiter defines on a shared connection.
      const name = `firsthop3${script}`;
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

/** The ledger's resolution. Powers of two keep its entries few, however many windows there are. */
function grainFor(lifetimeMs: number): number {
  return 2 ** Math.max(8, Math.floor(Math.log2(lifetimeMs / 4)));
}
