import type Docker from "dockerode";
import { EDGE } from "../../traefik/layout.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { poll } from "../system/poll.ts";
import { Failure } from "../terminal/failure.ts";
import { type Save, writeText } from "./folder.ts";
import type { Entry } from "./manifest.ts";

const LIVE = EDGE.acmeFile;

type AcmeFile = Record<string, { Certificates?: { domain: { main: string; sans?: string[] } }[] | null }>;

/** Undefined until a certificate has been issued. */
export async function copyCertificates(
  edge: Docker.Container,
  save: Save,
): Promise<Entry<"certificates"> | undefined> {
  let text = "";
  let resolvers: AcmeFile = {};
  // Traefik rewrites the file in place, so a reading may catch half of it.
  const isWhole = await poll(5000, async () => {
    text = await execOrFail(edge, ["sh", "-c", '[ ! -e "$0" ] || cat "$0"', LIVE]);
    try {
      resolvers = JSON.parse(text || "{}");
      return true;
    } catch {
      return false;
    }
  });
  if (!isWhole) throw new Failure(`Traefik's ${LIVE} is not JSON. Restore it, or leave it out with --only.`);
  const domains = Object.values(resolvers)
    .flatMap(({ Certificates }) => Certificates ?? [])
    .flatMap(({ domain }) => [domain.main, ...(domain.sans ?? [])]);
  return domains.length > 0 ? { ...(await save((sink) => writeText(sink, text))), domains } : undefined;
}
