/** Writes and reads the Terraform templates in synthesized JSON. Text outside `${…}` is only ever text. */

/** Puts a Terraform expression into a string. */
export function expression(source: string): string {
  return `\${${source}}`;
}

/** Users' text, safe from Terraform's templates and from CDKTF's token markers. */
export function literal(text: string): string {
  if (!/[$%&#]\{|[$%]$/.test(text)) return text;
  return expression(`base64decode("${Buffer.from(text).toString("base64")}")`);
}

export function literals(values: Readonly<Record<string, string>>): Record<string, string> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, literal(value)]));
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Terraform takes one block, or a list of them. */
export function blocks(value: unknown): Record<string, unknown>[] {
  return [value].flat().filter(isObject);
}

/** Anything but a plain "off", so an expression counts as on. */
export function isOn(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value) && value !== "false";
}

export function isTrue(value: unknown): boolean {
  return value === true || value === "true";
}

/** Every string in a value, with the keys that lead to it. */
export function* strings(value: unknown, path: readonly string[] = []): Generator<[string, string[]]> {
  if (typeof value === "string") yield [value, [...path]];
  if (typeof value !== "object" || value === null) return;
  for (const [key, inner] of Object.entries(value)) if (key !== "//") yield* strings(inner, [...path, key]);
}

/** A template's expressions, and its text with a NUL in the place of each. */
export function parseTemplate(template: string): { text: string; expressions: string[] } {
  const expressions: string[] = [];
  let text = "";
  let end = 0;
  for (const { index } of template.matchAll(/(?<!\$)\$\{/g)) {
    if (index < end) continue;
    text += template.slice(end, index);
    end = index + 2;
    for (let depth = 1; depth > 0 && end < template.length; end++) {
      if (template[end] === "{") depth++;
      if (template[end] === "}") depth--;
    }
    const source = template.slice(index + 2, end - 1);
    // This is how `literal` writes users' text.
    const encoded = /^base64decode\("([^"]*)"\)$/.exec(source)?.[1];
    if (encoded === undefined) expressions.push(source);
    text += encoded === undefined ? "\0" : Buffer.from(encoded, "base64").toString();
  }
  return { text: text + template.slice(end), expressions };
}

export function hasExpression(value: unknown): boolean {
  return [...strings(value)].some(([template]) => parseTemplate(template).expressions.length > 0);
}

/** The dotted names that a value's expressions use, such as `docker_network.data.id`. */
export function references(value: unknown): string[] {
  return [...strings(value)]
    .flatMap(([template]) => parseTemplate(template).expressions)
    .flatMap((source) => source.match(/(?<![\w.-])[a-z][\w-]*(\.[A-Za-z_][\w-]*)+/g) ?? []);
}

/** `docker_network.data.id` gives `docker_network.data`. */
export function addressOf(reference: string): string {
  return reference
    .replace(/\[.*/, "")
    .split(".")
    .slice(0, reference.startsWith("data.") ? 3 : 2)
    .join(".");
}

export function at(value: unknown, ...path: string[]): unknown {
  return path.reduce((inner, key) => (isObject(inner) ? inner[key] : undefined), value);
}

/** Splits `NAME=value`. A flag with no value has an empty one. */
export function assignment(entry: string): [name: string, value: string] {
  const [name = "", value = ""] = entry.split(/=(.*)/s);
  return [name, value];
}
