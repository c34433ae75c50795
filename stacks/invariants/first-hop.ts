/** Traefik is the first hop, and its settings are where they can be read. */
import { isDeepStrictEqual } from "node:util";
import { EDGE, LOOPBACK, listeners } from "../../traefik/layout.ts";
import { assignment, blocks, isOn } from "../terraform/templates.ts";
import type { Code, Violation } from "./codes.ts";
import { type ContainerBlock, type StackView, textOf, words } from "./stack.ts";

const FORBIDDEN: readonly [RegExp, Code][] = [
  [/^entrypoints\.[^.]+\.forwardedheaders\.(trustedips|insecure)/, "trusted-forwarder"],
  [/^entrypoints\.[^.]+\.proxyprotocol/, "proxy-protocol"],
  [/\.insecure(skipverify)?$/, "insecure-edge"],
  [/\0|^configfile$|^providers\.(?!file\.(directory|watch)$|providersthrottleduration$)/, "unreadable"],
];
/** Traefik prefers a file in one of these places to its flags. */
const CONFIG_FILE = /^\/etc(\/traefik)?\/?$|(^|\/)traefik\.(ya?ml|toml)$/;

/** Traefik's options, from its flags and its variables. Their names ignore case. */
export function edgeOptions({ block, env }: ContainerBlock): Map<string, string> {
  const variables = [...env]
    .filter(([name]) => /^traefik_/i.test(name))
    .map(([name, value]) => `--${name.slice("traefik_".length).replaceAll("_", ".")}=${value}`);
  const all = [...variables, ...words(block.command)].map(textOf);
  const options = new Map<string, string>();
  for (const [index, word] of all.entries()) {
    if (!/^[-\0]/.test(word)) continue;
    const [name, value] = assignment(word.replace(/^--?/, ""));
    const next = all[index + 1] ?? "-";
    const given = word.includes("=") ? value : next.startsWith("-") ? "true" : next;
    // Traefik adds up the values of a list that is given twice.
    const earlier = /trustedips$/i.test(name) ? options.get(name.toLowerCase()) : undefined;
    options.set(name.toLowerCase(), earlier === undefined ? given : `${earlier},${given}`);
  }
  return options;
}

/** The gate's hand-over: an entry point that only Traefik itself can reach, and that believes nobody else. */
function isHandOver(option: string, options: ReadonlyMap<string, string>): boolean {
  return listeners(true).some(
    ({ name, address }) =>
      option === `entrypoints.${name}.proxyprotocol.trustedips` &&
      options
        .get(option)
        ?.split(",")
        .every((trusted) => trusted === LOOPBACK) &&
      options.get(`entrypoints.${name}.address`) === address,
  );
}

export function* firstHop({ edge }: StackView): Generator<Violation> {
  if (!edge) return;
  const found = (code: Code, problem: string) => ({ code, resource: edge.address, problem });
  const options = edgeOptions(edge);
  for (const [name, value] of options) {
    const code = FORBIDDEN.find(([pattern]) => pattern.test(name))?.[1];
    const isSwitchedOff = /insecure\w*$/.test(name) && value.toLowerCase() === "false";
    if (code && !isSwitchedOff && !isHandOver(name, options))
      yield found(code, `Traefik is given ${name.replaceAll("\0", "<expression>")}.`);
  }
  if (!/^127\.0\.0\.1:\d+$/.test(options.get("entrypoints.admin.address") ?? "")) {
    yield found("insecure-edge", "The admin entry point is not on loopback.");
  }
  if (options.get("providers.file.directory") !== EDGE.routesDirectory) {
    yield found("unreadable", `Traefik does not take its routes from ${EDGE.routesDirectory}.`);
  }
  const { entrypoint } = edge.block;
  const isOurs = isDeepStrictEqual(entrypoint, edge.component?.workload.entrypoint);
  if ((isOn(entrypoint) && !isOurs) || !/^(-|traefik$)/.test(words(edge.block.command)[0] ?? "")) {
    yield found("unreadable", "Traefik is started by another program.");
  }
  const added = [
    ...blocks(edge.block.upload).map(({ file }) => String(file)),
    ...edge.mounts.filter(({ source }) => source !== "docker_volume.routes").map(({ target }) => target),
  ];
  for (const path of added) {
    if (CONFIG_FILE.test(path) || `${path}/`.startsWith(`${EDGE.routesDirectory}/`)) {
      yield found("unreadable", `Traefik would read settings from ${path}.`);
    }
  }
}
