import { text } from "node:stream/consumers";
import type Docker from "dockerode";
import { unlessMissing } from "../../host/engine/connect.ts";

/**
 * Whether the engine pulled this image since the deploy was planned. It remembers only its last
 * 256 events, so a no may be wrong, and then the image stays on the host.
 */
export async function wasPulledSince(docker: Docker, imageId: string, plannedAt: string): Promise<boolean> {
  // The two machines' clocks may differ.
  const until = Date.parse((await docker.info()).SystemTime);
  const since = until - (Date.now() - Date.parse(plannedAt));
  const filters = { type: ["image" as const], event: ["pull" as const] };
  const events = await text(await docker.getEvents({ since: since / 1000, until: until / 1000, filters }));
  for (const line of events.split("\n").filter(Boolean)) {
    const image = await unlessMissing(docker.getImage(JSON.parse(line).Actor.ID).inspect());
    if (image?.Id === imageId) return true;
  }
  return false;
}
