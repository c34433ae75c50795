import { whereServed } from "../../../stacks/description/edge-only.ts";
import { lookForOwnImage } from "../../../stacks/engine/own-image.ts";
import { checkBuilder } from "../../host/engine/docker-command.ts";
import { findRoot } from "../../project/app.ts";
import { stackOf, synthesizeProject } from "../../project/project.ts";
import { loadSecrets, secretReader } from "../../secrets/read.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { type Check, verdict } from "./check.ts";
import { destinationFaults } from "./destination.ts";
import { checkSecrets } from "./secrets.ts";
import { checkNode, checkPackages, checkTerraform } from "./tools.ts";

export async function doctor(id: string, options: OutputOptions): Promise<void> {
  const root = findRoot();
  const prerequisites = [checkNode(root), checkPackages(root)];
  const checks = [...prerequisites, await checkTerraform()];
  if (prerequisites.every(({ status }) => status === "ok")) {
    for await (const check of checkEnvironment(root, id)) checks.push(check);
  }
  const text = checks.map(
    ({ name, status, detail }) => `${status.padEnd(8)}${name}: ${detail.replaceAll("\n", "\n          ")}`,
  );
  const found = checks.some(({ status }) => status === "failed");
  report(options, { data: { environment: id, checks }, text: text.join("\n"), found });
}

async function* checkEnvironment(root: string, id: string): AsyncGenerator<Check> {
  let stage = "Description";
  try {
    const project = await synthesizeProject(root);
    const { environment } = stackOf(project, id);
    yield verdict(
      stage,
      destinationFaults(environment),
      `${id}, ${environment.app ? "at " : ""}${whereServed(environment)}`,
    );

    stage = "Secrets";
    loadSecrets(root, environment);
    yield checkSecrets(root, environment);

    stage = "Builder";
    if (environment.app?.build) await checkBuilder();

    stage = "Image to send";
    const { build, image, send } = environment.app ?? {};
    if (send && build) await (await import("../../deploy/send.ts")).ownEngine();
    else if (send && image)
      yield verdict(stage, [lookForOwnImage(image).lack].filter(Boolean), `${image} is here`);

    stage = "Engine";
    // These need dockerode, which may have been one of the missing packages.
    const { openHost } = await import("../../host/host.ts");
    const { checkHost } = await import("./host.ts");
    const host = await openHost(id, project);
    yield* await checkHost(host);

    stage = "Backups";
    const { checkRepository } = await import("../../backups/doctor.ts");
    if (environment.backups?.repository)
      yield checkRepository(host, environment.backups, secretReader(root, environment));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    yield { name: stage, status: "failed", detail: error.message };
  }
}
