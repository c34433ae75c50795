import { isObject } from "../../stacks/terraform/templates.ts";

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
