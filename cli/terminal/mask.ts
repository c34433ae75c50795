import querystring from "node:querystring";
import { isObject } from "../../stacks/terraform/templates.ts";

/** Shorter values would blank out ordinary words, and give themselves away by doing so. */
const SHORTEST_MASKED = 6;

/** Hides secrets as they are, in a URL or JSON, and line by line. */
export function masker(secrets: readonly string[]): (text: string) => string {
  const forms = secrets
    .flatMap((secret) => [secret, ...passwordsIn(secret)])
    .flatMap((secret) => [
      secret,
      encodeURIComponent(secret),
      JSON.stringify(secret).slice(1, -1),
      Buffer.from(secret).toString("base64"),
      ...secret.split("\n"),
    ]);
  const longestFirst = [...new Set(forms)]
    .filter((form) => form.length >= SHORTEST_MASKED)
    .sort((a, b) => b.length - a.length);
  return (text) =>
    longestFirst
      .reduce((masked, form) => masked.replaceAll(form, "***"), text)
      .replace(/(:\/\/[^\s:/@]*:)[^\s@]+@/g, "$1***@");
}

/** The passwords in a store's URL, as written and as meant. A list of sentinels is too much for a URL parser. */
function passwordsIn(url: string): string[] {
  return [...url.matchAll(/:\/\/[^:/@]*:([^@]+)@|[?&]\w*password=([^&]+)/gi)].flatMap(([, first, second]) => {
    const written = first ?? second ?? "";
    return [written, querystring.unescape(written)];
  });
}

export const HIDDEN = "(secret)";

/** Masks every string in a report. Codes and kinds are the product's own words, and stay. */
export function maskStrings<T>(value: T, mask: (text: string) => string): T {
  if (typeof value === "string") return mask(value) as T;
  if (Array.isArray(value)) return value.map((each) => maskStrings(each, mask)) as T;
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, each]) => [
    key,
    key === "code" || key === "kind" ? each : maskStrings(each, mask),
  ]);
  return Object.fromEntries(entries);
}

/** For text that someone wrote on the host: its secrets are not known, so they are told by their place. */
export function hideLikelySecrets(text: string): string {
  return text
    .replace(
      /([\w.-]*(?:pass|secret|token|auth|key|conninfo)[\w.-]*(?:=|: | ))("[^"]*"|'[^']*'|\S+)/gi,
      "$1***",
    )
    .replace(/(?<!sha256:)\b[0-9a-f]{64}\b/g, "***");
}
