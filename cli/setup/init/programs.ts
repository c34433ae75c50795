/** Which package brings a program. */
import { join } from "node:path";
import { readJson } from "../../project/app.ts";
import { type App, firstFile } from "./app.ts";
import { memberAt } from "./workspace.ts";

/** The package that brings a program of another name, for when it is not installed to be asked. */
const PACKAGE_OF: Readonly<Record<string, string>> = {
  dotenv: "dotenv-cli",
  dotenvx: "@dotenvx/dotenvx",
  nest: "@nestjs/cli",
};

/** Among the packages of the member in `folder`, and of the workspace's root. */
export function packagesWithProgram(app: App, folder: string, program = ""): string[] {
  const names = [folder, "."].flatMap((each) => [...(memberAt(app, each)?.packages.keys() ?? [])]);
  return names.filter((name) => {
    const file = firstFile(
      ...[folder, "."].map((each) => join(app.manager.root, each, "node_modules", name, "package.json")),
    );
    if (!file) return name === program || name === PACKAGE_OF[program];
    const { bin = {} } = readJson<{ bin?: string | object }>(file);
    return typeof bin === "string" ? name.split("/").at(-1) === program : Object.hasOwn(bin, program);
  });
}
