/** The certificates that Traefik really serves, by a handshake: no key is read. */
import { once } from "node:events";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { checkServerIdentity, connect } from "node:tls";
import { hostUnder } from "../../traefik/hosts.ts";
import type { CertificateStatus, Facts, Finding } from "./facts.ts";

const DAY_MS = 86_400_000;
/** Traefik renews at 30 days, so by now renewal has been failing for weeks. */
const WARNING_DAYS = 14;

/** `connection` leads to Traefik's HTTPS port, and `closed` resolves if it ends. */
export async function certificateOver(
  connection: Duplex,
  closed: Promise<unknown>,
  domain: string,
): Promise<CertificateStatus> {
  const none = (reason: string) => ({ domain, expires: null, daysLeft: null, reason });
  // Nothing is sent over it, and an expired certificate must still be readable.
  const socket = connect({
    socket: connection,
    servername: isIP(domain) ? undefined : hostUnder(domain),
    rejectUnauthorized: false,
  });
  try {
    const shookHands = await Promise.race([once(socket, "secureConnect"), closed.then(() => false)]);
    if (!shookHands) return none("Traefik does not answer on its HTTPS port");
    const certificate = socket.getPeerCertificate();
    if (checkServerIdentity(hostUnder(domain), certificate))
      return none("Traefik serves one for another name, and its log says why");
    const expires = new Date(certificate.valid_to);
    return { domain, expires: expires.toISOString(), daysLeft: Math.floor((+expires - Date.now()) / DAY_MS) };
  } catch (error) {
    return none((error as Error).message.trim());
  } finally {
    socket.on("error", () => {}).end();
  }
}

const EDGE_LOG = ["logs", "edge"];

export function missingCertificates({ certificates = [] }: Facts): Finding[] {
  return certificates
    .filter(({ daysLeft }) => daysLeft === null)
    .map(({ domain, reason }) => ({ command: EDGE_LOG, text: `${domain} has no certificate: ${reason}.` }));
}

export function* expiringCertificates({ certificates = [] }: Facts): Generator<Finding> {
  for (const { domain, expires, daysLeft } of certificates) {
    if (daysLeft === null || daysLeft >= WARNING_DAYS) continue;
    const text = `The certificate for ${domain} ${daysLeft < 0 ? "expired" : "expires"} on ${expires?.slice(0, 10)}.`;
    yield { command: EDGE_LOG, text };
  }
}
