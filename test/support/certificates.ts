import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, vi } from "vitest";
import { isOpen, send } from "./http.ts";
import { HOST, OUTSIDE } from "./lab.ts";
import { must, start } from "./run.ts";

/** A self-signed `{ key, certificate }` in PEM. Names are written like "DNS:app.test" or "IP:127.0.0.1". */
export const selfSigned = (...names) => selfSignedFor(90, ...names);

export async function selfSignedFor(days, ...names) {
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test".split(" ");
  const pem = await must("openssl", [
    ...request,
    "-days",
    String(days),
    "-addext",
    `subjectAltName=${names.join(",")}`,
  ]);
  const [key, certificate] = pem.split(/(?=-----BEGIN CERTIFICATE)/);
  return { key, certificate };
}

/** Pebble, a real ACME server, with a name server that points every domain at the engine's host. */
export async function startPebble() {
  const folder = mkdtempSync(join(tmpdir(), "firsthop-pebble-"));
  const { key, certificate } = await selfSigned(`IP:${OUTSIDE}`);
  const files = {
    certificate: join(folder, "cert.pem"),
    privateKey: join(folder, "key.pem"),
    config: join(folder, "config.json"),
  };
  const addresses = {
    listenAddress: `${OUTSIDE}:14000`,
    managementListenAddress: `${OUTSIDE}:15000`,
    httpPort: 80,
    tlsPort: 443,
  };
  writeFileSync(files.certificate, certificate);
  writeFileSync(files.privateKey, key);
  writeFileSync(files.config, JSON.stringify({ pebble: { ...files, ...addresses } }));

  const resolver = `${OUTSIDE}:8053`;
  const onlyDns = ["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6=", "-management=127.0.0.1:8055"];
  const servers = [
    start("pebble-challtestsrv", [...onlyDns, `-dns01=${resolver}`, `-defaultIPv4=${HOST}`]),
    start("pebble", ["-config", files.config, "-dnsserver", resolver], {
      env: { PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0" },
    }),
  ];
  // What Traefik's "httpreq" DNS provider calls to publish a record.
  const dnsApi = createServer(async (request, response) => {
    const { fqdn, value } = await json(request);
    const allowed = request.headers.authorization === `Basic ${btoa("acme:dns-api-secret")}`;
    if (allowed && request.url === "/present")
      await send("http://127.0.0.1:8055/set-txt", { json: { host: fqdn, value } });
    response.writeHead(allowed ? 200 : 401).end();
  }).listen(8056, OUTSIDE);
  await vi.waitFor(async () => expect(await isOpen(OUTSIDE, 15000)).toBe(true), 30_000);

  return {
    tls: { server: `https://${OUTSIDE}:14000/dir`, serverAuthority: readFileSync(files.certificate, "utf8") },
    dns: {
      provider: "httpreq",
      env: { HTTPREQ_ENDPOINT: `http://${OUTSIDE}:8056`, HTTPREQ_USERNAME: "acme" },
      secrets: ["HTTPREQ_PASSWORD"],
      resolvers: [resolver],
    },
    /** What the certificates that it issues are signed by. */
    root: (await send(`https://${OUTSIDE}:15000/roots/0`, { ca: certificate })).text,
    /** Points a name at an address where nothing answers, or with no address back at the host. */
    point: (host, address) =>
      send(`http://127.0.0.1:8055/${address ? "add-a" : "clear-a"}`, {
        json: { host, addresses: [address] },
      }),
    async stop() {
      dnsApi.close();
      for (const { child } of servers) child.kill();
      await Promise.all(servers.map(({ done }) => done));
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
