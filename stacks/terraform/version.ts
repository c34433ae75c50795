import { at } from "./templates.ts";

/** For Terraform and OpenTofu alike. An older one would only say that it knows no such argument. */
export function requiredVersion(backend: unknown): string {
  return at(backend, "s3", "use_lockfile") === undefined ? ">= 1.6" : ">= 1.10";
}
