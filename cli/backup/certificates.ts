import type Docker from "dockerode";
import { EDGE } from "../../traefik/layout.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { poll } from "../system/poll.ts";
import { Failure } from "../terminal/failure.ts";
import { type Save, writeText } from "./folder.ts";
import type { Entry } from "./manifest.ts";
import { holderOf, type Staged, type Staging } from "./staged.ts";
import { upload } from "./transfer.ts";

const LIVE = EDGE.acmeFile;
const RESTORING = `${LIVE}.restoring`;
const REPLACED = `${LIVE}.replaced`;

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

export async function stageCertificates({
  host,
  lock,
  source,
  finallyRun,
}: Staging<"certificates">): Promise<Staged> {
  const edge = async () => lock.tether(await holderOf(host, "certificates"));
  await discardCertificates(await edge());
  finallyRun(() => edge().then(discardCertificates));
  // Traefik turns ACME off if others can read the file.
  await upload(
    await edge(),
    ["sh", "-c", `umask 077; cat >${RESTORING}`],
    source,
    "Loading the certificates",
  );
  // Traefik reads it only at its start.
  const thenRestart = async (script: string) => {
    const container = await edge();
    await execOrFail(container, ["sh", "-ec", `umask 077; ${script}`]);
    await host.runtime.restart(container);
  };
  return {
    swap: () => thenRestart(`touch ${LIVE}; cp ${LIVE} ${REPLACED}; mv ${RESTORING} ${LIVE}`),
    swapBack: () => thenRestart(`[ ! -e ${REPLACED} ] || mv ${REPLACED} ${LIVE}`),
  };
}

async function discardCertificates(edge: Docker.Container): Promise<void> {
  await execOrFail(edge, ["rm", "-f", RESTORING, REPLACED]);
}
