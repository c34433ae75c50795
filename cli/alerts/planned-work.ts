/** Tells the agent that restarts and outages are on purpose, for as long as a command holds the environment's lock. */
import type Docker from "dockerode";
import { PLANNED_WORK } from "../../agent/health/config.ts";
import { dockerName, type Owner } from "../../stacks/names.ts";
import { exec } from "../host/engine/exec.ts";

/** Returns the function that ends it. The mark runs out by itself, so a killed command silences nothing for long. */
export function markPlannedWork(docker: Docker, owner: Owner): () => void {
  // By name, as a deploy may replace the agent. There may be none, and the work must not depend on it.
  const agent = docker.getContainer(dockerName(owner, "agent"));
  const touch = () => exec(agent, ["touch", PLANNED_WORK.file]).catch(() => {});
  void touch();
  const timer = setInterval(touch, PLANNED_WORK.renewSeconds * 1000).unref();
  return () => clearInterval(timer);
}
