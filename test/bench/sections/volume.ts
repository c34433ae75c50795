/** The command's peak memory while it backs up and restores a large volume. */

import { docker, IMAGES } from "../../support/lab.ts";
import { succeeded } from "../../support/project.ts";
import { REPO } from "../../support/run.ts";
import { STACK, withDeployment } from "../support/deployed.ts";
import { FILL_ONE_GIGABYTE } from "../support/files.ts";

const TARGET_MB = 250;
const SUM = "find . -type f -exec md5sum {} + | sort | md5sum";
/** The kernel's own high-water mark, so that no peak falls between two samples. */
const PEAK = 'process.on("exit", () => console.error("Peak kB:", process.resourceUsage().maxRSS));';

const inVolume = (script) =>
  docker(
    "run",
    "--rm",
    "-v",
    `firsthop-${STACK}-app_files:/v`,
    "-w",
    "/v",
    IMAGES.busybox,
    "sh",
    "-ec",
    script,
  );

export function measure() {
  return withDeployment(8450, { app: { volumes: { files: "/data" } } }, async (project) => {
    project.write("peak.mjs", PEAK);
    async function timed(command, ...args) {
      const started = performance.now();
      const program = ["--import", "./peak.mjs", `${REPO}/dist/cli/main.js`];
      const output = succeeded(await project.run("node", [...program, command, STACK, "copy", ...args]));
      const megabytes = (Number(/Peak kB: (\d+)/.exec(output)[1]) * 1024) / 1e6;
      return { command: `\`firsthop ${command}\``, megabytes, seconds: (performance.now() - started) / 1000 };
    }

    await inVolume(FILL_ONE_GIGABYTE);
    const sum = await inVolume(SUM);
    const backup = await timed("backup");
    await inVolume("rm -r 1; echo spoiled >>large");
    const restore = await timed("restore", "--yes");
    if ((await inVolume(SUM)) !== sum)
      throw new Error("The restored files differ from those that were backed up.");
    return {
      targets: [backup, restore].map(({ command, megabytes }) => ({
        measure: `Peak memory of ${command}`,
        result: `${megabytes.toFixed(0)} MB`,
        target: `under ${TARGET_MB} MB`,
        met: megabytes < TARGET_MB,
      })),
      tables: [
        [
          ["Command", "Seconds"],
          ...[backup, restore].map(({ command, seconds }) => [command, seconds.toFixed(0)]),
        ],
      ],
    };
  });
}
