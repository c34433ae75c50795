/** Linux refuses to start a program whose variables or arguments are too long, which would be halfway through a deploy. */
import { appKind } from "./components/app.ts";
import { DescriptionError, type Problem } from "./description/problems.ts";
import { type ContainerBlock, type StackView, words } from "./invariants/stack.ts";
import { secret, secretNames } from "./secrets/names.ts";
import { STEP_VARIABLE } from "./steps.ts";
import { at, blocks, expression, parseTemplate, references, strings } from "./terraform/templates.ts";

/** 128 kB, less the NUL at its end. */
const ONE_STRING = 131_071;
/** 2 MB, less some room for what the image and the engine add. */
const ONE_PROGRAM = 2_080_768;
/** For a name, an ID or a hash that only the deploy knows. */
const COMPUTED_BYTES = 80;

interface Size {
  readonly bytes: number;
  /** Terraform expressions for the bytes that secrets add. */
  readonly secrets: readonly string[];
}

interface Bounded extends Size {
  readonly what: string;
  readonly most: number;
  /** The setting that has most to do with it. */
  readonly setting: string;
}

const FIXES: Readonly<Record<string, string>> = {
  limits:
    "About 6,000 IPv4 ranges fit in limits.deny and limits.allow together, or 5,000 with app.migrate. Merge ranges, or block them in the host's firewall.",
  domain: "Spread the domains over several environments.",
};

/**
 * Throws for what is too large whatever the secrets are. Returns the value of `OVERSIZED_SECRET`, by which a plan
 * refuses the rest.
 */
export function checkSizes(stack: StackView): string {
  const { environment, containers } = stack;
  const all = [...[...containers.values()].flatMap(programSizes), ...stepSizes(stack)];
  const problems = new Map<string, Problem>();
  for (const { what, bytes, most, setting } of all) {
    if (bytes <= most || problems.has(setting)) continue;
    const fix = FIXES[setting] ?? "Shorten it, or put the text in a file in the image.";
    problems.set(setting, {
      path: `${environment.id}.${setting}`,
      message: `${what} would take ${Math.ceil(bytes / 1024)} kB, and Linux allows ${Math.round(most / 1024)} kB. ${fix}`,
    });
  }
  if (problems.size > 0) throw new DescriptionError([...problems.values()]);

  const fits = all
    .filter(({ secrets }) => secrets.length > 0)
    .map(({ bytes, secrets, most }) => `sum([${secrets.join(", ")}]) <= ${most - bytes}`);
  const lengths = secretNames(environment).map((name) => `length(${secret(name)})`);
  return expression(`alltrue([${[...new Set(fits)].join(", ")}]) ? -1 : max(${[0, ...lengths].join(", ")})`);
}

function programSizes({ address, component, block, env }: ContainerBlock): Bounded[] {
  const { setting: owner = address, kind } = component ?? {};
  const variables = [...env].map(([name, value]) => ({
    ...sizeOf(`${name}=${value}`),
    what: `The variable ${name}`,
    setting: settingOf(name, kind?.lifecycle === "release" ? undefined : kind?.traffic ? "tls.dns" : owner),
  }));
  const commands = {
    command: [block.entrypoint, block.command].flatMap(words),
    healthCommand: words(blocks(block.healthcheck)[0]?.test),
  };
  const args = Object.entries(commands).flatMap(([key, command]) =>
    command.map((word) => ({ ...sizeOf(word), what: "One argument", setting: `${owner}.${key}` })),
  );
  const parts = [...variables, ...args];
  // Each also takes a NUL and a pointer.
  const whole = total([...parts, { bytes: 9 * parts.length, secrets: [] }]);
  return [
    ...parts.map((part) => ({ ...part, most: ONE_STRING })),
    { ...whole, what: "Its variables and arguments together", most: ONE_PROGRAM, setting: owner },
  ];
}

function settingOf(variable: string, owner = appKind.role as string): string {
  if (variable === "RATE_LIMITS") return "limits";
  return variable === "BETTER_AUTH_TRUSTED_ORIGINS" ? "domain" : `${owner}.env.${variable}`;
}

/** All of a step's input is one variable, as JSON. */
function stepSizes({ graph }: StackView): Bounded[] {
  return [...graph]
    .filter(([address]) => address.startsWith("local.step_"))
    .map(([address, input]) => {
      const texts = [...strings(input)].map(([template, path]) => ({ ...sizeOf(template, true), path }));
      const frame = JSON.stringify(input, (_, value) => (typeof value === "string" ? "" : value));
      const { path } = texts.reduce((largest, each) => (each.bytes > largest.bytes ? each : largest));
      const name = address.replace("local.step_", "");
      const migrates = at(input, "migration") ? ", which holds all of the migration's variables," : "";
      return {
        ...total([...texts, sizeOf(`${STEP_VARIABLE}=${frame}`)]),
        what: `The input of the deploy's step "${name}"${migrates}`,
        most: ONE_STRING,
        setting: settingAt(path) ?? `${address}.${path.join(".")}`,
      };
    });
}

function settingAt([first, second, third = ""]: readonly string[]): string | undefined {
  if (first === "migration") return second === "env" ? settingOf(third) : "app.migrate";
  if (first === "acme") return "tls.serverAuthority";
  if (first === "routes" && second === "denied") return "limits";
  return first === "routes" && third === "routers" ? "domain" : undefined;
}

function sizeOf(template: string, asJson = false): Size {
  const { text, expressions } = parseTemplate(template);
  const known = text.replaceAll("\0", "");
  // Terraform writes these five as \u escapes.
  const written = asJson
    ? JSON.stringify(known)
        .slice(1, -1)
        .replace(/[<>&\u2028\u2029]/g, "\\u0000")
    : known;
  const secrets = expressions.filter(isOfSecrets);
  return {
    bytes: Buffer.byteLength(written) + COMPUTED_BYTES * (expressions.length - secrets.length),
    // Terraform's length counts characters, not bytes.
    secrets: secrets.map(
      (source) => `length(base64encode(${asJson ? `jsonencode(${source})` : source})) * 0.75`,
    ),
  };
}

function isOfSecrets(source: string): boolean {
  const used = references(expression(source));
  return used.length > 0 && used.every((name) => name.startsWith(secret("")));
}

function total(sizes: readonly Size[]): Size {
  return {
    bytes: sizes.reduce((sum, { bytes }) => sum + bytes, 0),
    secrets: sizes.flatMap(({ secrets }) => secrets),
  };
}
