import { Duplex, PassThrough } from "node:stream";
import type Docker from "dockerode";
import { certificateOver } from "../../agent/health/certificates.ts";
import type { CertificateStatus } from "../../agent/health/facts.ts";
import { EDGE } from "../../traefik/layout.ts";
import { exec } from "./engine/exec.ts";

const TIMEOUT_MS = 10_000;

/** By a handshake through the engine. */
export function servedCertificate(edge: Docker.Container, domain: string): Promise<CertificateStatus> {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const tunnel = exec(edge, ["nc", "127.0.0.1", String(EDGE.httpsPort)], {
    stdin,
    stdout,
    timeoutMs: TIMEOUT_MS,
  });
  return certificateOver(Duplex.from({ readable: stdout, writable: stdin }), tunnel, domain);
}
