/** Checks of the machine that deploys. */
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { isAtLeast, versionOf } from "../../../traefik/version.ts";
import { DEPLOY_PACKAGES, withVersions } from "../../project/package.ts";
import { addCommand, packageManagerOf } from "../../project/package-manager.ts";
import { terraformBinary } from "../../project/terraform/state.ts";
import { run } from "../../system/process.ts";
import { type Check, verdict } from "./check.ts";

export function checkNode(root: string): Check {
  const version = versionOf(process.version);
  const faults = isAtLeast(version, [22, 18])
    ? []
    : [`Node ${process.version} cannot run TypeScript directly. Use Node 22.18 or later.`];
  const crashesCdktf = isAtLeast(version, [23]) && isInstalled(root, "cdktf-cli");
  const remark = crashesCdktf ? ', on which "firsthop deploy" runs and "cdktf deploy" does not' : "";
  return verdict("Node", faults, process.version + remark);
}

export function checkPackages(root: string): Check {
  const lacking = DEPLOY_PACKAGES.filter((name) => !isInstalled(root, name));
  const install = addCommand(packageManagerOf(root), root, ["-D", ...withVersions(lacking)]);
  const faults = lacking.length > 0 ? [`Some are missing. Run: ${install.join(" ")}`] : [];
  return verdict("Packages", faults, "installed");
}

export async function checkTerraform(): Promise<Check> {
  const binary = terraformBinary();
  const version = await terraformVersion(binary);
  const faults = [];
  if (!version) {
    const fix = (await terraformVersion("tofu"))
      ? "OpenTofu is there: set TERRAFORM_BINARY_NAME=tofu."
      : "Install Terraform or OpenTofu.";
    faults.push(`${binary} does not run. ${fix}`);
  } else if (!isAtLeast(versionOf(version), [1, 6])) {
    faults.push(`${binary} is ${version}. Upgrade to 1.6 or later.`);
  }
  return verdict("Terraform", faults, `${binary} ${version}`);
}

async function terraformVersion(binary: string): Promise<string | undefined> {
  const outcome = await run(binary, ["version"]).catch(() => undefined);
  return /v(\d+\.\d+\.\d+)/.exec(outcome?.stdout ?? "")?.[1];
}

function isInstalled(root: string, name: string): boolean {
  const folders = createRequire(join(root, "cdktf.json")).resolve.paths(name) ?? [];
  return folders.some((folder) => existsSync(join(folder, name, "package.json")));
}
