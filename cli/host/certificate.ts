import { once } from "node:events";
import { isIP } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import { checkServerIdentity, connect } from "node:tls";
import type Docker from "dockerode";
import { hostUnder } from "../../traefik/hosts.ts";
import { EDGE } from "../../traefik/layout.ts";
import type { CertificateStatus } from "../inspect/status/types.ts";
import { exec } from "./engine/exec.ts";

const TIMEOUT_MS = 10_000;
const DAY_MS = 86_400_000;

/** The certificate that Traefik really serves, by a handshake through the engine: no key is read. */
export async function servedCertificate(edge: Docker.Container, domain: string): Promise<CertificateStatus> {
  const none = (reason: string) => ({ domain, expires: null, daysLeft: null, reason });
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const tunnel = exec(edge, ["nc", "127.0.0.1", String(EDGE.httpsPort)], {
    stdin,
    stdout,
    timeoutMs: TIMEOUT_MS,
  });
  // Nothing is sent over it, and an expired certificate must still be readable.
  const socket = connect({
    socket: Duplex.from({ readable: stdout, writable: stdin }),
    servername: isIP(domain) ? undefined : hostUnder(domain),
    rejectUnauthorized: false,
  });
  try {
    const shookHands = await Promise.race([once(socket, "secureConnect"), tunnel.then(() => false)]);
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
