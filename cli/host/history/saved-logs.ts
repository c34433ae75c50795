/** What a release printed, in a volume of its own. */
import type Docker from "dockerode";
import type { Owner } from "../../../stacks/names.ts";
import { ownedBy } from "../engine/containers.ts";

const LOGS_LABEL = "firsthop.logs-of";

export async function releasesWithLogs(docker: Docker, owner: Owner): Promise<string[]> {
  const { Volumes } = await docker.listVolumes({ filters: { label: [...ownedBy(owner).label, LOGS_LABEL] } });
  return (Volumes ?? []).map(({ Labels }) => Labels[LOGS_LABEL] as string);
}
