import { copyFileSync, statSync } from "node:fs";
import { join } from "node:path";
import {
  Annotations,
  App,
  Construct,
  TerraformBackend,
  type TerraformRemoteState,
  TerraformStack,
} from "../cdktf.ts";
import { claimForSynth } from "../checkout/claims.ts";
import type { Environment } from "../description/environment.ts";
import { defaultStateFile, isForCommand, makePrivateDirectory } from "../secrets/files.ts";
import { fromStack, stackFolder } from "../terraform/elements.ts";
import { connectToBackgroundProcess } from "./background-process.ts";

/** Any backend that Terraform knows, with its settings passed through as written. */
export class Backend extends TerraformBackend {
  readonly #settings: Record<string, unknown>;

  constructor(scope: Construct, type: string, settings: Record<string, unknown>) {
    super(scope, "backend", type);
    this.#settings = settings;
    // Every stack of firsthop's has one backend, and validation is the last hook before the JSON is written.
    this.node.addValidation({
      validate: () => {
        claimOutput(TerraformStack.of(this));
        return [];
      },
    });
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

/** The state's lock is taken after the synth, and so does not guard what is applied under it. */
function claimOutput(stack: TerraformStack): void {
  // A command has its folder to itself.
  if (isForCommand()) return;
  const { outdir, node } = App.of(stack);
  // cdktf deletes the folder of any stack that its own synth lacks.
  const stacks = node
    .findAll()
    .filter(TerraformStack.isStack)
    .map((each) => each.node.id);
  claimForSynth(join(outdir, "manifest.json"), JSON.stringify(stacks));
  claimForSynth(join(outdir, "stacks", stack.node.id, "cdk.tf.json"), JSON.stringify(stack.toTerraform()));
}

/** With no `backend`, Terraform asks the deploy's process for the state, and that keeps it on the host. */
export function keepState(scope: Construct, { id, backend }: Environment): void {
  makePrivateDirectory();
  const [type, settings] = Object.entries(backend ?? {})[0] ?? ["http", {}];
  const path = typeof settings.path === "string" ? settings.path : defaultStateFile(id);
  new Backend(scope, type, type === "local" ? { ...settings, path: fromStack(scope, path) } : settings);
  // This runs after the backend's own validation, and so once the stack's folder is claimed.
  new Construct(scope, "process").node.addValidation({
    validate: () => {
      connectToBackgroundProcess(stackFolder(scope), id, backend);
      return [];
    },
  });

  const warn = (text: string) => Annotations.of(scope).addWarning(text);
  // Only a warning: a review synthesizes without the backend's variables.
  if (type === "s3" && !(settings.region || process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION))
    warn(
      `${id}.backend.s3 has no region, so its state cannot be opened. Set region, as in "us-east-1", or AWS_REGION.`,
    );
  if ((type === "local" || !backend) && restoreEmptiedState(path))
    warn(`A killed deploy left ${path} empty. It was restored from Terraform's backup.`);
}

/** Far longer than a live Terraform leaves the file empty. */
const REWRITE_MS = 1000;

/**
 * Terraform empties a local state file before it writes it, so a kill at that moment loses the state. Its
 * backup is the state from before that deploy, which the next one can complete. Says whether it was needed.
 */
export function restoreEmptiedState(path: string): boolean {
  const stat = (file: string) => statSync(file, { throwIfNoEntry: false });
  const seen = stat(path);
  if (seen?.size !== 0 || !stat(`${path}.backup`)?.size) return false;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, REWRITE_MS);
  const now = stat(path);
  if (now?.size !== 0 || now.mtimeMs !== seen.mtimeMs) return false;
  copyFileSync(`${path}.backup`, path);
  return true;
}
