import { Annotations, type Construct, TerraformBackend, type TerraformRemoteState } from "./cdktf.ts";
import type { Environment } from "./description/environment.ts";
import { fromStack } from "./hcl.ts";
import { restoreEmptiedState } from "./local-state.ts";
import { makePrivateDirectory, PRIVATE_DIRECTORY } from "./secrets/files.ts";

/** Any backend that Terraform knows, with its settings passed through as written. */
export class Backend extends TerraformBackend {
  readonly #settings: Record<string, unknown>;

  constructor(scope: Construct, type: string, settings: Record<string, unknown>) {
    super(scope, "backend", type);
    this.#settings = settings;
  }

  protected override synthesizeAttributes(): Record<string, unknown> {
    return this.#settings;
  }

  getRemoteStateDataSource(): TerraformRemoteState {
    throw new Error(
      "Another stack refers to this one, whose state holds secrets. Pass it the name as plain text.",
    );
  }
}

export function keepState(scope: Construct, { id, backend, isDev }: Environment): void {
  makePrivateDirectory();
  const path = `${PRIVATE_DIRECTORY}/${id}.tfstate`;
  const [type, settings] = Object.entries(backend ?? {})[0] ?? ["local", {}];
  if (type !== "local") {
    new Backend(scope, type, settings);
    return;
  }
  const chosen = typeof settings.path === "string" ? settings.path : path;
  new Backend(scope, type, { ...settings, path: fromStack(scope, chosen) });
  if (restoreEmptiedState(chosen)) {
    Annotations.of(scope).addWarning(
      `A killed deploy left ${chosen} empty. It was restored from Terraform's backup.`,
    );
  }
  if (!isDev) {
    Annotations.of(scope).addWarning(
      `${id} keeps its state, secrets included, unencrypted in ${chosen} on this machine alone. Set backend, so that a team and CI share it under a lock.`,
    );
  }
}
