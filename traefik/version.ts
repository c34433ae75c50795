/** The first dotted number in the text: "v3.7.1" gives `[3, 7, 1]`. */
export function versionOf(text: string): number[] {
  return /\d+(\.\d+)*/.exec(text)?.[0].split(".").map(Number) ?? [];
}

export function isAtLeast(version: readonly number[], least: readonly number[]): boolean {
  const difference = least.map((part, index) => (version[index] ?? 0) - part).find((part) => part !== 0);
  return (difference ?? 0) >= 0;
}
