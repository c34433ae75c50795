/** No secret is in the synthesized JSON, nor put where plans, process lists or labels would show it. */
import { secretNames } from "../secrets/names.ts";
import { inputsOf } from "../terraform/graph.ts";
import { assignment, at, isTrue, parseTemplate, strings } from "../terraform/templates.ts";
import type { Violation } from "./codes.ts";
import type { StackView } from "./stack.ts";

export interface WrittenSecret {
  readonly resource: string;
  /** Names the secret, and never holds it. */
  readonly what: string;
  readonly value: string;
}

const SECRET_NAME = /(^|_)(PASSWORD|SECRET|TOKEN|(SECRET|PRIVATE|ACCESS|API)_KEY)$/i;
const PUBLIC_NAME = /(^|_)(PUBLIC|PUBLISHABLE|VITE)_/i;
/** One long word of letters and digits, unlike a path, a URL, a switch or a sentence. */
const RANDOM_TEXT = /^(?![./]|\w+:\/\/)(?=.*\d)(?=.*[a-z])[^\s\0]{12,}$/i;
const URL_PASSWORD = /:\/\/[^\s:/@"]*:([^\s/@"\0]+)@/g;
const PLACEHOLDER = /^(pass(word)?|secret|[*x.]+|[<{$%].*)$/i;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]{32,}?-----END/g;
const SHORTEST_RECOGNISED = 12;

/** Settings that others on the host can read. */
const VISIBLE = ["name", "command", "entrypoint", "labels", "healthcheck", "hostname", "log_opts", "build"];
/** These repeat the containers' settings, so what is in them is reported there. */
const COPIES = /^(local\.(spec_\w+|step_release)|terraform_data\.description)$/;

/** Whether a variable of any file holds what looks like a secret. */
export function isSecretVariable(name: string, value: string): boolean {
  return looksSecret(name, value) || passwordsIn(value).length > 0 || value.search(PRIVATE_KEY) >= 0;
}

function looksSecret(name: string, value: string): boolean {
  return SECRET_NAME.test(name) && !PUBLIC_NAME.test(name) && RANDOM_TEXT.test(value);
}

function passwordsIn(text: string): string[] {
  const passwords = [...text.matchAll(URL_PASSWORD)].map(([, password = ""]) => password);
  return passwords.filter((password) => !PLACEHOLDER.test(password));
}

/** `known` holds values that are secrets for certain, by name. */
export function* writtenSecrets(
  stack: StackView,
  known: Readonly<Record<string, string>>,
): Generator<WrittenSecret> {
  const declared = new Set(secretNames(stack.environment));
  for (const [address, block] of stack.graph) {
    if (COPIES.test(address)) continue;
    // Waivers know a build's arguments by its image.
    const resource = address === "local.step_build" ? "docker_image.app_build" : address;
    for (const [template, path] of strings(block)) {
      const { text } = parseTemplate(template);
      const isVariable = path[0] === "env";
      const [name, value] = isVariable ? assignment(text) : [path.at(-1) ?? "", text];
      const where = isVariable ? name : path.join(".") || "its value";
      const secret = (what: string, value: string) => ({ resource, what, value });
      const isSecretSetting =
        declared.has(name) ||
        (resource.startsWith("provider.") && name === "password") ||
        (resource.startsWith("local.secret_") && path.length === 0) ||
        (resource.startsWith("var.") && path[0] === "default" && isTrue(at(block, "sensitive")));
      if (looksSecret(name, value) || (isSecretSetting && /^[^\0]+$/.test(value))) yield secret(where, value);
      for (const password of passwordsIn(text)) yield secret(`The password of a URL in ${where}`, password);
      for (const [key] of text.matchAll(PRIVATE_KEY)) yield secret(`A private key in ${where}`, key);
      if (name === "VALKEY_CONFIG") {
        for (const [, password = ""] of value.matchAll(/(?:^\s*requirepass\s+|^\s*user .* >)([^\s\0]+)/gim)) {
          yield secret("A password in Valkey's config", password);
        }
      }
      for (const [knownName, knownValue] of Object.entries(known)) {
        if (knownValue.length >= SHORTEST_RECOGNISED && `${text}${template}`.includes(knownValue)) {
          yield secret(`The value of ${knownName}`, knownValue);
        }
      }
    }
  }
}

export function* secrets(stack: StackView, known: Readonly<Record<string, string>>): Generator<Violation> {
  for (const { resource, what } of writtenSecrets(stack, known)) {
    yield { code: "secret-in-config", resource, problem: `${what} is written out.` };
  }
  const { graph } = stack;
  const isSecret = (address: string) =>
    address.startsWith("local.secret_") ||
    (address.startsWith("var.") && isTrue(at(graph.get(address), "sensitive")));
  const holdsSecret = (value: unknown) => [...inputsOf(graph, value)].some(isSecret);
  const exposed = (resource: string, problem: string): Violation => ({
    code: "secret-exposed",
    resource,
    problem,
  });

  for (const [resource, block] of graph) {
    if (
      resource.startsWith("var.") &&
      graph.has(`local.secret_${resource.slice(4)}`) &&
      !isSecret(resource)
    ) {
      yield exposed(resource, "The variable is not sensitive.");
    }
    const settings = stack.containers.get(resource)?.block ?? block;
    for (const setting of resource.startsWith("docker_") ? VISIBLE : []) {
      if (holdsSecret(at(settings, setting))) yield exposed(resource, `A secret is in its ${setting}.`);
    }
    for (const [template, path] of strings(block)) {
      // Terraform prints a provisioner's command, and never its environment.
      const isHidden = path[0] === "provisioner" && path.includes("environment");
      const isBare =
        template.includes("nonsensitive(") || (path[0] === "provisioner" && path.at(-1) === "command");
      if (isBare && !isHidden && holdsSecret(template)) {
        yield exposed(resource, `A secret is laid bare in its ${path.join(".") || "value"}.`);
      }
    }
  }
}
