/** What a preview is called, and where its state is. None of it can be a described environment's. */
import { hash } from "node:crypto";
import type { Environment } from "../description/schema.ts";

/** The context key by which a command asks for a preview's stack, in place of the environments'. */
export const PREVIEW = "firsthop:preview";

export interface PreviewRequest {
  readonly of: string;
  /** Without one, the stack only records the environment, and so needs no image, source or secret. */
  readonly id?: string;
}

/** The resource by which a state shows whose it is. It also holds the seed of the made-up secrets. */
export const PREVIEW_RESOURCE = "preview";

export const PREVIEW_ID = /^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$/;

const LONGEST_NAME = 24;

/** As in `staging.123`. No environment's key has a dot. */
export const previewKey = (of: string, id: string) => `${of}.${id}`;

export function splitPreviewKey(key: string): Required<PreviewRequest> | undefined {
  const [, of, id] = /^([^.]+)\.(.*)$/s.exec(key) ?? [];
  return of === undefined || id === undefined ? undefined : { of, id };
}

/** It starts with a digit, as no environment's name may. */
export function previewName(ofName: string, id: string): string {
  const digest = hash("sha256", `${ofName}/${id}`);
  const prefix = `${Number.parseInt(digest.slice(0, 2), 16) % 10}${digest.slice(2, 9)}`;
  return `${prefix}-${id}`.slice(0, LONGEST_NAME).replace(/-+$/, "");
}

export const isPreviewName = (name: string) => /^\d[0-9a-f]{7}-[a-z0-9-]+$/.test(name);

/** On the host it goes by the preview's name. A local state gets a file beside the environment's. Any other backend keeps it in a workspace. */
export function previewBackend({ backend }: Environment, id: string): Environment["backend"] {
  const path = backend?.local?.path;
  if (typeof path !== "string") return backend;
  return { local: { path: `${path.replace(/\.tfstate$/, "")}.${id}.tfstate` } };
}

/** Undefined for the default one. */
export function workspaceOf({ id, backend }: Pick<Environment, "id" | "backend">): string | undefined {
  return splitPreviewKey(id) && backend && !backend.local ? `preview.${id}` : undefined;
}
