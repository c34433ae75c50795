/** Small checkers that list every problem. A schema library would triple the middleware's install. */
import { show } from "../errors.ts";

export interface LimitProblem {
  /** Dotted, from the top of the checked value, such as `routes.login.window`. Empty for the value itself. */
  readonly path: string;
  readonly message: string;
  readonly fix: string;
}

export type Shape = (value: unknown, path: string) => LimitProblem[];

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function child(path: string, key: string): string {
  return path ? `${path}.${key}` : key;
}

export function expecting(what: string, fix: string, accepts: (value: unknown) => boolean): Shape {
  return (value, path) => {
    if (accepts(value)) return [];
    return [{ path, message: value === undefined ? "is missing" : `${show(value)} is not ${what}`, fix }];
  };
}

export const flag = expecting("true or false", "Write true or false.", (value) => typeof value === "boolean");

export function objectOf(fields: Record<string, Shape>, required: readonly string[] = []): Shape {
  const known = Object.keys(fields);
  const object = expecting("an object", `Write an object with keys from: ${known.join(", ")}.`, isRecord);
  return (value, path) => {
    if (!isRecord(value)) return object(value, path);
    const unknown = Object.keys(value)
      .filter((key) => !known.includes(key))
      .map((key) => ({ path: child(path, key), message: "is not a known key", fix: suggest(key, known) }));
    const wrong = Object.entries(fields)
      .filter(([key]) => value[key] !== undefined || required.includes(key))
      .flatMap(([key, shape]) => shape(value[key], child(path, key)));
    return [...unknown, ...wrong];
  };
}

export function listOf(item: Shape): Shape {
  const list = expecting("a list", "Put the entries in [ ].", Array.isArray);
  return (value, path) =>
    Array.isArray(value)
      ? value.flatMap((entry, index) => item(entry, `${path}[${index}]`))
      : list(value, path);
}

export function namedEntries(entry: Shape): Shape {
  const object = expecting("an object", "Give each entry a name: { name: { … } }.", isRecord);
  // Names go into Valkey keys and response headers.
  const name = expecting(
    "a usable name",
    "Use 1 to 40 letters, digits, dots, dashes or underscores.",
    (key) => /^[A-Za-z0-9][\w.-]{0,39}$/.test(String(key)),
  );
  return (value, path) => {
    if (!isRecord(value)) return object(value, path);
    return Object.entries(value).flatMap(([key, item]) => [
      ...name(key, child(path, key)),
      ...entry(item, child(path, key)),
    ]);
  };
}

export function describeProblems(root: string, problems: readonly LimitProblem[]): string {
  return problems
    .map(({ path, message, fix }) => `\n  ${path ? child(root, path) : root}: ${message}. ${fix}`)
    .join("");
}

function suggest(key: string, known: readonly string[]): string {
  const letters = (name: string) => name.toLowerCase().replace(/[^a-z]|s$/g, "");
  const meant = known.find((name) => letters(name) === letters(key));
  return meant ? `Write "${meant}".` : `Remove it, or use one of: ${known.join(", ")}.`;
}
