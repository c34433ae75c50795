/**
 * Records the state, drift's reading and status's reading of one small deployment, on a host and on a swarm:
 *   export FIRSTHOP_LAB=record; npm run build; lab/host up
 *   lab/host outside node test/cli/recorded/record.ts; lab/host down
 */
import { writeFileSync } from "node:fs";
import { openHost } from "../../../cli/host/host.ts";
import { observe } from "../../../cli/inspect/status/gather.ts";
import { runningStackOf, synthesizeProject } from "../../../cli/project/project.ts";
import { survey } from "../../../cli/review/drift/survey.ts";
import { buildFixture, fixtureEnvironment, SECRETS, WORK } from "../../deployed/fixture/index.ts";
import { selfSigned } from "../../support/certificates.ts";
import { docker, HOST, hostRecord, wipe } from "../../support/lab.ts";
import { Project } from "../../support/project.ts";

/** Long, or a path on the machine that recorded it, and read by no judgement. */
const LEFT_OUT =
  `dependencies sensitive_attributes private output digests network_data mountpoint GraphDriver Log LogPath
  HostnamePath HostsPath ResolvConfPath SandboxKey MaskedPaths ReadonlyPaths TLSInfo Engine IPAM`.split(
    /\s+/,
  );

function trimmed(part) {
  const text = JSON.stringify(part, function (key, value) {
    // A container's Args repeat its command, and a volume's Source is in the engine's folder.
    const isRepeated = (key === "Args" && this.Path) || (key === "Source" && this.Driver);
    if (isRepeated || LEFT_OUT.includes(key)) return undefined;
    return value instanceof Map ? Object.fromEntries(value) : value;
  });
  return text.replace(/-----BEGIN ([A-Z ]+)-----.*?-----END \1-----/g, "(the recording's $1)");
}

async function record(id, changes) {
  const { key, certificate } = await selfSigned("DNS:app.test");
  const project = new Project({ ...SECRETS, TF_VAR_TLS_KEY: key, TF_VAR_TLS_CERTIFICATE: certificate });
  const description = fixtureEnvironment(8080, {
    tls: { certificate: "own" },
    ports: { https: 8443 },
    workers: { jobs: { command: WORK } },
    metrics: { scrapers: ["scraper"] },
    app: { replicas: 1, stopTimeout: "1s", env: { PLAIN: "in the clear" } },
    ...changes,
  });
  await project.describe({ [id]: description }).init(id);
  await project.apply(id);

  const synthesized = await synthesizeProject(project.directory, project.env);
  const { live } = await survey(project.directory, runningStackOf(synthesized, id));
  const observed = await observe(await openHost(id, synthesized));
  const state = JSON.parse((await hostRecord(`firsthop-${id}`)).state);
  writeFileSync(`${import.meta.dirname}/${id}.jsonl`, `${[state, live, observed].map(trimmed).join("\n")}\n`);
  project.remove();
}

await buildFixture();
await record("host");
await wipe("firsthop-host");
await docker("swarm", "init", "--advertise-addr", HOST);
await record("swarm", { swarm: { encrypted: false } });
process.exit();
