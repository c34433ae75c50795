import querystring from "node:querystring";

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
