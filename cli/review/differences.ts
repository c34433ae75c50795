import { isDeepStrictEqual } from "node:util";
import { isObject } from "../../stacks/terraform/templates.ts";

export interface Difference {
  readonly path: readonly string[];
  readonly before: unknown;
  readonly after: unknown;
}

/** The innermost settings that differ. Lists are compared whole, and null is as good as absent. */
export function differences(before: unknown, after: unknown, path: readonly string[] = []): Difference[] {
  const [one, other] = [before ?? undefined, after ?? undefined];
  if (isDeepStrictEqual(one, other)) return [];
  if (!isObject(one) || !isObject(other)) return [{ path, before: one, after: other }];
  const keys = new Set([...Object.keys(one), ...Object.keys(other)]);
  return [...keys].flatMap((key) => differences(one[key], other[key], [...path, key]));
}

export function without<T>(all: readonly T[], taken: readonly T[]): T[] {
  return all.filter((each) => !taken.some((other) => isDeepStrictEqual(each, other)));
}
