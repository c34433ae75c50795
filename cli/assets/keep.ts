/** Fills the asset server's volume, on the host, before a release starts: tabs may load one that is then undone. */

import { ASSETS_VOLUME, SERVED_LINK } from "../../stacks/assets/component.ts";
import { TOOLS_MOUNT } from "../../stacks/components/app.ts";
import { dockerName } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import { BUSYBOX, type StepInput } from "../../stacks/steps.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { findReleases } from "../deploy/history/on-host.ts";
import { abandonRelease } from "../deploy/retire.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { runTask } from "../host/engine/task.ts";
import { readLedger } from "../host/history/ledger.ts";
import { imagesToKeep } from "../host/history/retention.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

type Input = StepInput<"assets">;

const MOUNT_POINT = "/.firsthop-assets";
const FOLDER_IS_MISSING = 3;

export async function keepAssets(deploy: Deploy, input: Input): Promise<void> {
  const { docker } = deploy;
  const [{ entries }, onHost] = await Promise.all([
    readLedger(docker, input.owner),
    findReleases(docker, input.owner),
  ]);
  const kept = [...new Set([input.image, ...onHost.map(({ image }) => image), ...imagesToKeep(entries)])];
  // An earlier image may have had its files elsewhere, and that must not block a rollback.
  const uncopied = await copy(deploy, input, kept, !deploy.isRollback).catch(async (error) => {
    await abandonRelease(deploy, input);
    throw error;
  });
  for (const image of uncopied) {
    if (!(await unlessMissing(docker.getImage(image).inspect()))) continue;
    await copy(deploy, { ...input, image }, kept, false).catch((error) =>
      log(`Warning: an earlier release's assets are not served. ${reasonOf(error)}`),
    );
  }
}

/** `kept` has the images' IDs, newest first. Returns those of them whose files the volume lacks. */
async function copy(
  { docker }: Deploy,
  input: Input,
  kept: readonly string[],
  isRequired: boolean,
): Promise<string[]> {
  const { owner, image, folders } = input;
  const task = {
    image,
    user: "0:0",
    capabilities: ["DAC_OVERRIDE"],
    entrypoint: [BUSYBOX, "sh", "-c", readScript("cli/assets/keep.sh"), "assets"],
    command: [
      BUSYBOX,
      MOUNT_POINT,
      SERVED_LINK,
      image,
      kept.toReversed().join(" "),
      isRequired ? "required" : "optional",
      ...Object.entries(folders).flat(),
    ],
    mounts: [
      { ...TOOLS_MOUNT, volume: dockerName(owner, TOOLS_MOUNT.volume) },
      { volume: dockerName(owner, ASSETS_VOLUME), target: MOUNT_POINT, noCopy: true },
    ],
    timeoutMs: 600_000,
  };
  // With the anonymous volume that it gets for each VOLUME of the image.
  const { code, output } = await runTask(docker, input, task, async (container) => {
    await unlessMissing(container.remove({ force: true, v: true }));
  });
  const reported = (word: string) => output.match(new RegExp(`(?<=^${word} ).+`, "gm")) ?? [];
  if (code === FOLDER_IS_MISSING)
    throw new Failure(
      `app.assets names ${reported("no-folder").join(" and ")}, and the app's image has no such folder. Name the folder that the build writes its hashed files to. No release was started.`,
    );
  if (code !== 0)
    throw new Failure(
      `The files of app.assets could not be copied out of the image:\n${output || "It ran out of time."}`,
    );
  return reported("no-copy");
}
