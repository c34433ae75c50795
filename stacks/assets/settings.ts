import { z } from "zod";
import { containerPath } from "../description/values.ts";

/** Each URL prefix, with its folder in the image. conflicts.ts checks the prefixes. */
export const assetFolders = z.record(z.string(), containerPath).default({});

export type AssetFolders = z.output<typeof assetFolders>;

export function hasAssets({
  app,
}: {
  readonly app?: { readonly assets: AssetFolders } | undefined;
}): boolean {
  return Object.keys(app?.assets ?? {}).length > 0;
}
