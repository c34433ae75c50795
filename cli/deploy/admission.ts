/**
 * Whether a deploy may change the servers: is there room, and can its images run here? Terraform runs the steps
 * that ask side by side, and one removes a server that another brings back. So the first answer holds for all.
 */
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type Docker from "dockerode";
import type { Incoming, StepInput } from "../../stacks/steps.ts";
import { ensureImage } from "../host/engine/images.ts";
import { platformFault, pulledPlatformFault } from "../host/engine/platform.ts";
import { Failure } from "../terminal/failure.ts";
import { roomFault } from "./room.ts";
import { findOwnImage } from "./send.ts";

/** In the stack's folder, by the ID of the deploy's lock. An empty one is a yes. */
const ANSWERS = ".terraform/firsthop-admission";

type Input = StepInput<"preflight">;

export async function admit(docker: Docker, input: Input): Promise<void> {
  const file = join(ANSWERS, input.lockId);
  if (!existsSync(file)) offer(input.lockId, (await faultOf(docker, input)) ?? "");
  const answer = readFileSync(file, "utf8");
  if (answer) throw new Failure(answer);
}

async function faultOf(docker: Docker, input: Input): Promise<string | undefined> {
  const full = await roomFault(docker, input);
  if (full) return full;
  const unfit = await Promise.all((input.incoming ?? []).map((each) => unfitness(docker, input, each)));
  // Again, as what was pulled has taken some.
  return unfit.filter(Boolean).join("\n") || roomFault(docker, input);
}

async function unfitness(docker: Docker, input: Input, { image, source }: Incoming) {
  if (source === "sent")
    return platformFault(docker, input, image, (await findOwnImage(docker, image)).image);
  // Whoever needs the image says why it cannot be had.
  if (source === "open") await ensureImage(docker, image).catch(() => {});
  return pulledPlatformFault(docker, input, image);
}

/** A link appears whole, and only for the first to make it. */
function offer(lockId: string, answer: string): void {
  mkdirSync(ANSWERS, { recursive: true });
  for (const name of readdirSync(ANSWERS).filter((each) => !each.startsWith(lockId)))
    rmSync(join(ANSWERS, name), { force: true });
  const draft = join(ANSWERS, `${lockId}.${process.pid}`);
  writeFileSync(draft, answer);
  try {
    linkSync(draft, join(ANSWERS, lockId));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}
