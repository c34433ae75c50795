import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { hostUnder } from "../../traefik/hosts.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

/** Given a bad pair, Traefik would serve a self-signed certificate and say nothing. Returns the names that it is for. */
export function checkOwnCertificate(
  pair: { certFile: string; keyFile: string },
  domains: readonly string[],
): string[] {
  const certificate = parsed("TLS_CERTIFICATE", () => new X509Certificate(pair.certFile));
  const key = parsed("TLS_KEY", () => createPrivateKey(pair.keyFile));
  if (!certificate.checkPrivateKey(key)) {
    throw new Failure(
      "TLS_KEY is not the key of the first certificate in TLS_CERTIFICATE. Use the pair that was issued together, with the site's own certificate first.",
    );
  }
  const uncovered = domains.filter(
    (domain) => !(isIP(domain) ? certificate.checkIP(domain) : certificate.checkHost(hostUnder(domain))),
  );
  if (uncovered.length > 0) {
    throw new Failure(
      `TLS_CERTIFICATE is for ${certificate.subjectAltName ?? certificate.subject}, not ${uncovered.join(" or ")}. Use one that names every domain.`,
    );
  }
  if (Date.parse(certificate.validTo) < Date.now()) {
    log(`Warning: TLS_CERTIFICATE expired on ${certificate.validTo}. Renew it and deploy again.`);
  }
  const names = certificate.subjectAltName?.matchAll(/(?:^|, )DNS:([^,]+)/g) ?? [];
  return Array.from(names, ([, name = ""]) => name.toLowerCase());
}

function parsed<T>(secret: string, parse: () => T): T {
  try {
    return parse();
  } catch {
    throw new Failure(`${secret} is not unencrypted PEM text. Give it the file's content, not its path.`);
  }
}
