/** Every value sent under a matching name. Anyone can add a duplicate, so no single one is "the" cookie. */
export function cookieValues(request: Request, matches: (name: string) => boolean): string[] {
  const values: string[] = [];
  for (const pair of request.headers.get("cookie")?.split(";") ?? []) {
    const split = pair.indexOf("=");
    if (split > 0 && matches(pair.slice(0, split).trim())) values.push(pair.slice(split + 1).trim());
  }
  return values;
}
