/** Takes one backup: the stores, the certificates, the volumes, and last the manifest. */
import { basename } from "node:path";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { EDGE } from "../../traefik/layout.ts";
import { VALKEY_BACKUP } from "../../valkey/scripts.ts";
import { type Contents, PATHS } from "../config.ts";
import { outputOf } from "../programs.ts";
import { FILES, MANIFEST_FILE, MANIFEST_VERSION, PARTS, type Part } from "./format.ts";
import { savePostgres } from "./postgres.ts";
import { type Sink, saveSummed } from "./sink.ts";
import { readState } from "./state.ts";
import { saveVolumes } from "./volumes.ts";

type AcmeFile = Record<string, { Certificates?: { domain: { main: string; sans?: string[] } }[] | null }>;

const SAVERS: Record<Part, (sink: Sink, signal: AbortSignal) => Promise<object | undefined>> = {
  valkey: saveValkey,
  postgres: savePostgres,
  certificates: saveCertificates,
};

const bytesOf = (text: string) => Readable.from([Buffer.from(text)]);

export async function capture(
  { environment, parts, owners }: Contents,
  sink: Sink,
  signal: AbortSignal,
): Promise<void> {
  const takenAt = new Date().toISOString();
  const saved = [];
  for (const part of PARTS.filter((each) => parts.includes(each)))
    saved.push([part, await SAVERS[part](sink, signal)]);
  // After the dump, so that the files that a row names are in the copy.
  const volumes = [];
  for (const owner of owners) volumes.push(...(await saveVolumes(owner, sink, signal)));
  if (volumes.length === 0 && saved.every(([, entry]) => !entry))
    throw new Error("There is nothing to back up. No certificate has been issued yet.");

  const manifest = {
    version: MANIFEST_VERSION,
    environment,
    takenAt,
    parts: Object.fromEntries(saved),
    volumes: volumes.length > 0 ? Object.fromEntries(volumes) : undefined,
  };
  await sink.saveFile(MANIFEST_FILE, bytesOf(`${JSON.stringify(manifest, null, 2)}\n`));
}

/** The snapshot that a new replica would get. It is forked, so Valkey keeps serving, and needs no disk. */
function saveValkey(sink: Sink, signal: AbortSignal) {
  const folder = `${PATHS.parts}/valkey`;
  const env = { VALKEYCLI_AUTH: readState(`${folder}/${VALKEY_BACKUP.passwordFile}`) };
  const args = ["-e", "-s", `${folder}/${VALKEY_BACKUP.socket}`, "--user", VALKEY_BACKUP.user, "--rdb", "-"];
  async function* snapshot() {
    try {
      yield* outputOf("valkey-cli", args, { env, signal });
    } catch (error) {
      throw new Error(`Valkey could not be read, so no backup was made. ${(error as Error).message}`);
    }
  }
  return saveSummed(sink, FILES.valkey, snapshot());
}

/** Undefined until a certificate has been issued. Traefik rewrites the file in place, so a reading may catch half of it. */
async function saveCertificates(sink: Sink) {
  for (let tries = 0; tries < 10; tries++) {
    const text = readState(`${PATHS.parts}/certificates/${basename(EDGE.acmeFile)}`);
    let resolvers: AcmeFile;
    try {
      resolvers = JSON.parse(text || "{}");
    } catch {
      await sleep(500);
      continue;
    }
    const domains = Object.values(resolvers)
      .flatMap(({ Certificates }) => Certificates ?? [])
      .flatMap(({ domain }) => [domain.main, ...(domain.sans ?? [])]);
    return domains.length > 0
      ? { ...(await saveSummed(sink, FILES.certificates, bytesOf(text))), domains }
      : undefined;
  }
  throw new Error(`Traefik's ${EDGE.acmeFile} is not JSON. Restore it with --only certificates.`);
}
