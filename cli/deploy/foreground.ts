/** Lets a Terraform that a command starts reach the `DeployRun` in that command's own process. */

import { randomUUID } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ADDRESS_VARIABLE, provisionerSettings, stackUrl, USER } from "../../stacks/state/process-address.ts";
import { forgetInitialization, type Place } from "../project/terraform/run.ts";
import { type DeployRun, printedOutput, type StepOutput } from "./run.ts";
import { type Handlers, listen, type StepRequest } from "./server.ts";

const OVERRIDE = "backend_override.tf.json";

/** `outputOf` gives where a step's lines go. By default they are part of Terraform's output. */
export async function withTerraform<T>(
  run: DeployRun,
  work: (place: Place) => Promise<T>,
  outputOf: (step: StepRequest) => StepOutput = printedOutput,
): Promise<T> {
  const { stack } = run;
  const handlers: Handlers = {
    readState: async () => (await run.store()).text(),
    saveState: (_, state) => run.saveState(state),
    runStep: (_, step) => run.runStep(step, outputOf(step)),
  };
  const { server, address } = await listen({ port: 0, password: randomUUID() }, async () => handlers);
  // A plan reads a state that has yet to move to its backend from this process too.
  const isDetour = stack.environment.backend !== undefined && (await run.store()).source !== undefined;
  const override = join(stack.directory, OVERRIDE);
  if (isDetour) writeFileSync(override, JSON.stringify({ terraform: { backend: { http: {} } } }));
  else rmSync(override, { force: true });
  // With no lock address, Terraform leaves the lock to the command.
  const backend = {
    TF_HTTP_ADDRESS: stackUrl(address, stack.id),
    TF_HTTP_USERNAME: USER,
    TF_HTTP_PASSWORD: address.password,
    TF_HTTP_LOCK_ADDRESS: "",
    TF_HTTP_UNLOCK_ADDRESS: "",
  };
  const env = {
    [ADDRESS_VARIABLE]: provisionerSettings(address, stack.id),
    ...((isDetour || !stack.environment.backend) && backend),
  };
  try {
    return await work({ directory: stack.directory, workspace: stack.workspace, env });
  } finally {
    server.close();
    if (isDetour) forgetInitialization(stack);
  }
}
