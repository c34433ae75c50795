/** Valkey is the official 9, keeps what it is given, and asks for a password. */
import { VALKEY } from "../../valkey/config.ts";
import { VALKEY_CONFIG_VARIABLE } from "../../valkey/scripts.ts";
import { valkeyKind } from "../components/valkey.ts";
import { imageVersion, parseImage } from "../description/images.ts";
import { addressOf, references } from "../terraform/templates.ts";
import type { Code, Violation } from "./codes.ts";
import { type ContainerBlock, type StackView, textOf, words } from "./stack.ts";
import { readDirectives } from "./valkey-directives.ts";

/** Under any registry, for mirrors. The lab builds its stand-in from the same program. */
const OFFICIAL = /(^|\/)(valkey|firsthop-lab)\/valkey$/;

type Problem = Omit<Violation, "resource">;

const found = (code: Code, problem: string): Problem => ({ code, problem });

export function* valkey(stack: StackView): Generator<Violation> {
  const container = [...stack.containers.values()].find(({ component }) => component?.kind === valkeyKind);
  if (!container) return;
  for (const problem of server(stack, container)) yield { ...problem, resource: container.address };
}

function* server(stack: StackView, container: ContainerBlock): Generator<Problem> {
  const { image, entrypoint, command } = container.block;
  const source = references(image).map(addressOf)[0];
  const { name, build } = source ? stack.block(source) : { name: image, build: undefined };
  const version = imageVersion(String(name));
  if (
    build ||
    !OFFICIAL.test(parseImage(String(name))?.repository ?? "") ||
    version[0] !== 9 ||
    version.length < 3
  ) {
    yield found("valkey-image", `Its image is ${build ? "built here" : name}.`);
  }
  const own = container.component?.workload;
  if ([entrypoint, command].flatMap(words).join(" ") !== [own?.entrypoint, own?.command].flat().join(" ")) {
    yield found(
      "unreadable",
      `Valkey is started another way, so ${VALKEY_CONFIG_VARIABLE} may not be in force.`,
    );
  }
  yield* config(textOf(container.env.get(VALKEY_CONFIG_VARIABLE)));
}

function* config(text: string): Generator<Problem> {
  const { settings, users } = readDirectives(text);
  const setting = (name: string, byDefault: string) => settings.get(name)?.toLowerCase() ?? byDefault;
  if ([...settings.keys()].some((name) => /\0|^(include|aclfile)$/.test(name))) {
    yield found("unreadable", "Part of Valkey's config comes from a file or an expression.");
  }
  if (setting("appendonly", "no") !== "yes") yield found("valkey-persistence", "The AOF is off.");
  if (setting("dir", VALKEY.dataDirectory) !== VALKEY.dataDirectory) {
    yield found("data-not-kept", `Valkey writes outside ${VALKEY.dataDirectory}.`);
  }
  const policy = setting("maxmemory-policy", "noeviction");
  if (policy !== "noeviction") yield found("valkey-eviction", `maxmemory-policy is ${policy}.`);

  const builtIn = setting("requirepass", "") ? [] : ["on", "nopass"];
  for (const [user, rules] of new Map([["default", builtIn], ...users])) {
    const last = (pattern: RegExp) => rules.findLast((rule) => pattern.test(rule))?.toLowerCase();
    if (last(/^(on|off|reset)$/i) === "on" && last(/^([>#]|(nopass|resetpass|reset)$)/i) === "nopass") {
      yield found("valkey-password", `The user ${user} needs no password.`);
    }
  }
}
