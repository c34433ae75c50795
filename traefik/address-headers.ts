/** The headers in which a client could claim an address, and which the edge therefore removes. */

/** Traefik overwrites X-Real-Ip and X-Forwarded-For itself, and passes these on as the client wrote them. */
export const FORGEABLE_HEADERS = [
  "CF-Connecting-IP",
  "CF-Connecting-IPv6",
  "CF-Pseudo-IPv4",
  "Client-IP",
  "CloudFront-Viewer-Address",
  "DO-Connecting-IP",
  "Fastly-Client-IP",
  "Fly-Client-IP",
  "Forwarded",
  "Forwarded-For",
  "True-Client-IP",
  "X-AppEngine-User-IP",
  "X-Azure-ClientIP",
  "X-Client-IP",
  "X-Cluster-Client-IP",
  "X-Envoy-External-Address",
  "X-Forwarded",
  "X-NF-Client-Connection-IP",
  "X-Original-Forwarded-For",
  "X-Original-URL",
  "X-Originating-IP",
  "X-Remote-Addr",
  "X-Remote-IP",
  "X-Rewrite-URL",
  "X-Vercel-Forwarded-For",
] as const;

/** Traefik sets these two itself. */
const OVERWRITTEN_HEADERS = ["X-Real-Ip", "X-Forwarded-For"];

/** Servers that name variables after headers, as PHP does, read X_Real_Ip and X.Real.Ip as X-Real-Ip. */
export function removedHeaders(): string[] {
  const aliases = OVERWRITTEN_HEADERS.flatMap((name) => spellings(name, "-_.").slice(1));
  return [...FORGEABLE_HEADERS.flatMap((name) => spellings(name, "-_")), ...aliases];
}

/** With each choice of separators. */
function spellings(name: string, separators: string): string[] {
  const [first = "", ...words] = name.split("-");
  const extended = (starts: string[], word: string) =>
    starts.flatMap((start) => [...separators].map((separator) => start + separator + word));
  return words.reduce(extended, [first]);
}
