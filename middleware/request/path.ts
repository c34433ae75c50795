/** Anything that a router might read differently from how it is written. */
const UNUSUAL = /[%;\\\s]|\/[/.]|.\/$/;

/** Cheaper than `new URL`, which matters because every page load passes through here. */
export function pathOf(url: string): string {
  const start = url.startsWith("/") ? 0 : url.indexOf("/", url.indexOf("//") + 2);
  if (start < 0) return "/";
  const query = url.indexOf("?", start);
  const path = url.slice(start, query < 0 ? undefined : query);
  const fragment = path.indexOf("#");
  return fragment < 0 ? path : path.slice(0, fragment);
}

/**
 * The paths that a router might take this one for. Routers disagree: to one `/api/x/..%2F..` is a parameter
 * under /api/x, to another it is the root. A rule applies if it matches either reading.
 */
export function spellingsOf(path: string): string[] {
  const lower = path.toLowerCase();
  return UNUSUAL.test(lower) ? [canonicalPath(lower), loosestPath(lower)] : [lower];
}

/** Case, escapes, padding and empty segments removed, with each segment still one segment. */
export function canonicalPath(path: string): string {
  const segments = path.split("/").map((segment) => tidy(decode(segment)).replaceAll("/", "%2f"));
  return `/${segments.filter(Boolean).join("/")}`;
}

function loosestPath(path: string): string {
  const segments: string[] = [];
  for (const part of decode(decode(path)).split(/[/\\]/)) {
    const segment = tidy(part.split(";", 1)[0] as string);
    if (segment === "..") segments.pop();
    else if (segment !== "" && segment !== ".") segments.push(segment);
  }
  return `/${segments.join("/")}`;
}

function tidy(segment: string): string {
  return segment
    .replace(/\p{Cc}/gu, "")
    .trim()
    .toLowerCase();
}

/** Unlike decodeURIComponent, one bad escape does not stop the rest from being read. */
function decode(text: string): string {
  return text.replace(/(?:%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}

/** Matches canonical paths. `:name` is one segment, and a final `*` is the rest, if any. */
export function pathMatcher(pattern: string): (path: string) => boolean {
  const canonical = canonicalPath(pattern.trim());
  if (!/\/[:*]/.test(canonical)) return (path) => path === canonical;
  const parts = canonical
    .split("/")
    .slice(1)
    .map((segment) => {
      if (segment === "*") return "(?:/.*)?";
      return segment.startsWith(":") ? "/[^/]+" : `/${segment.replace(/[^\w-]/g, "\\$&")}`;
    });
  const expression = new RegExp(`^${parts.join("")}$`, "s");
  return (path) => expression.test(path);
}

/** Whether the path is written exactly as the pattern is, so that any router must take it for that route. */
export function isSpeltAs(pattern: string, path: string): boolean {
  const wanted = pattern.trim().split("/");
  const given = path.split("/");
  const fits = (segment: string, index: number) =>
    wanted[index]?.startsWith(":") ? /^[\w-]+$/.test(segment) : segment === wanted[index];
  return given.length === wanted.length && given.every(fits);
}

export function isUnder(path: string, base: string): boolean {
  return path.startsWith(base) && (path.length === base.length || path[base.length] === "/");
}
