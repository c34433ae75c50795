/** A restore adds the certificates that the edge lacks, and takes none away. Traefik restarts only if it gains one. */
import { X509Certificate } from "node:crypto";
import { Readable } from "node:stream";
import { FILES } from "../../../agent/backups/format.ts";
import { EDGE } from "../../../traefik/layout.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { holderOf } from "../holders.ts";
import type { Loaded, Loading } from "./job.ts";
import { inLoader } from "./room.ts";

interface Certificate {
  readonly domain: { readonly main: string; readonly sans?: string[] };
  /** PEM, in base64. */
  readonly certificate: string;
}

/** Traefik's acme.json, by resolver. */
type AcmeFile = Record<string, { Account?: object | null; Certificates?: Certificate[] | null }>;

const namesOf = ({ domain }: Certificate) => [domain.main, ...(domain.sans ?? [])].sort().join();
const expiryOf = ({ certificate }: Certificate) =>
  Date.parse(new X509Certificate(Buffer.from(certificate, "base64")).validTo);

/** Undefined if the backup has no certificate that outlasts the live one for its names. */
export function mergeCertificates(live: AcmeFile, saved: AcmeFile): AcmeFile | undefined {
  const merged = { ...live };
  let hasGained = false;
  for (const [resolver, { Account, Certificates }] of Object.entries(saved)) {
    const byNames = new Map(live[resolver]?.Certificates?.map((each) => [namesOf(each), each]));
    for (const each of Certificates ?? []) {
      const current = byNames.get(namesOf(each));
      if (current && expiryOf(current) >= expiryOf(each)) continue;
      byNames.set(namesOf(each), each);
      hasGained = true;
    }
    merged[resolver] = { Account: live[resolver]?.Account ?? Account, Certificates: [...byNames.values()] };
  }
  return hasGained ? merged : undefined;
}

export async function loadCertificates(job: Loading): Promise<Loaded> {
  const { host, source } = job;
  const edge = await holderOf(host, "certificates");
  const saved: AcmeFile = JSON.parse(
    await inLoader(job, {}, (helper) => source.feed(FILES.certificates, helper, ["cat"])),
  );
  return {
    found: { domains: source.manifest.parts.certificates?.domains.length ?? 0 },
    async add() {
      const text = await execOrFail(edge, ["sh", "-c", '[ ! -e "$0" ] || cat "$0"', EDGE.acmeFile]);
      const merged = mergeCertificates(parseOrEmpty(text), saved);
      if (!merged) return;
      // Traefik turns ACME off if others can read the file, and reads it only as it starts.
      const write = ["sh", "-ec", 'umask 077; cat >"$0.draft"; mv "$0.draft" "$0"', EDGE.acmeFile];
      await execOrFail(edge, write, { stdin: Readable.from([JSON.stringify(merged)]) });
      console.error("Restarting Traefik, which has gained a certificate");
      await host.runtime.restart(edge);
    },
  };
}

/** A damaged file is one reason to restore it. */
function parseOrEmpty(text: string): AcmeFile {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}
