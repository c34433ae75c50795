/** What a request costs the edge, and what one address can make Traefik hold. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectHttp2 } from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import { poll } from "../../../cli/system/poll.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../../deployed/fixture/index.ts";
import { selfSigned } from "../../support/certificates.ts";
import { HOARDS, hoard } from "../../support/hoarders.ts";
import { send } from "../../support/http.ts";
import { containers, docker, HOST, newClient, wipe } from "../../support/lab.ts";
import { Project, succeeded } from "../../support/project.ts";
import { getRequest, openConnection } from "../support/connection.ts";
import { drive, interleave, pick, spread } from "../support/samples.ts";

const AT_ONCE = 32;
const NO_RATE_LIMIT = { perSecond: 1_000_000 };

const LOADS = {
  "HTTP/1.1": { isTls: false, requests: 3000, open: (site) => keptAlive(site) },
  "HTTP/2 over TLS": { isTls: true, requests: 2000, open: (site) => multiplexed(site) },
  "A TLS connection for each request": {
    isTls: true,
    requests: 300,
    open: (site) => ({ ask: async () => (await visit(site, "/page")).status, close() {} }),
  },
};

const visit = ({ ports }, path) =>
  send(`https://app.test:${ports.https}${path}`, { to: HOST, from: newClient(), rejectUnauthorized: false });

async function keptAlive({ ports }) {
  const address = { host: HOST, port: ports.http, localAddress: newClient() };
  const idle = await Promise.all(Array.from({ length: AT_ONCE }, () => openConnection(address)));
  return {
    async ask() {
      const connection = idle.pop();
      const { status } = await connection.send(getRequest("app.test", "/page"));
      idle.push(connection);
      return status;
    },
    close: () => idle.map(({ close }) => close()),
  };
}

function multiplexed({ ports }) {
  const tls = { servername: "app.test", rejectUnauthorized: false };
  const sessions = Array.from({ length: 8 }, () => connectHttp2(`https://${HOST}:${ports.https}`, tls));
  return {
    async ask(number) {
      const stream = sessions[number % sessions.length].request({
        ":path": "/page",
        ":authority": "app.test",
      });
      return (await once(stream.resume(), "response"))[0][":status"];
    },
    close: () => sessions.map((session) => session.destroy()),
  };
}

async function traefikOf({ name }) {
  const [{ Id, State, RestartCount }] = await containers(name, "edge");
  const read = (file) => readFileSync(`/proc/${State.Pid}/${file}`, "utf8");
  // The container's first process is Docker's init.
  const pid = State.Running && read(`task/${State.Pid}/children`).trim();
  return { Id, RestartCount, read: (file) => readFileSync(`/proc/${pid}/${file}`, "utf8") };
}

async function round(site, { open, requests }) {
  const { read } = await traefikOf(site);
  const ticks = () =>
    read("stat")
      .split(" ")
      .slice(13, 15)
      .reduce((sum, each) => sum + Number(each), 0);
  const { ask, close } = await open(site);
  const before = ticks();
  const ms = await drive(requests, AT_ONCE, async (number) => {
    const status = await ask(number);
    if (status !== 200) throw new Error(`${site.name} answered ${status}.`);
  });
  close();
  return { rate: (1000 * requests) / ms, cpu: (10_000 * (ticks() - before)) / requests };
}

/** The peak of a fresh Traefik's private memory. */
async function peakUnder(site, kind) {
  await docker("restart", "-t", "0", `${site.name}-edge`);
  await poll(30_000, async () => (await visit(site, "/healthz").catch(() => ({}))).status === 200);
  const { read, RestartCount } = await traefikOf(site);
  let peak = 0;
  const sampler = setInterval(() => {
    try {
      peak = Math.max(peak, Number(/RssAnon:\s*(\d+)/.exec(read("status"))[1]) / 1024);
    } catch {
      peak = Infinity;
    }
  }, 20);
  const { release } = await hoard(kind, { count: 200, from: newClient(), ports: site.ports });
  await sleep(2000);
  clearInterval(sampler);
  release();
  const survived = peak < Infinity && (await traefikOf(site)).RestartCount === RestartCount;
  return survived ? `${Math.round(peak)} MB` : "killed";
}

export async function measure() {
  const [{ certificate, key }] = await Promise.all([selfSigned("DNS:app.test"), buildFixture()]);
  const sites = [];
  const deploy = async (isTls, flood) => {
    const ports = { http: 8191 + 2 * sites.length, https: 8192 + 2 * sites.length };
    const project = new Project({ ...SECRETS, TF_VAR_TLS_CERTIFICATE: certificate, TF_VAR_TLS_KEY: key });
    const site = { name: `firsthop-bench-${sites.length}`, ports, project };
    sites.push(site);
    const changes = { name: site.name, ports, flood, postgres: false, tls: isTls && { certificate: "own" } };
    succeeded(await project.describe({ bench: fixtureEnvironment(ports.http, changes) }).synth());
    succeeded(await project.terraform("bench", "init"));
    await project.apply("bench");
    return site;
  };
  try {
    const [plain, secure] = [await deploy(false, NO_RATE_LIMIT), await deploy(true, NO_RATE_LIMIT)];
    const results = await interleave(LOADS, { rounds: 5 }, (load) =>
      round(load.isTls ? secure : plain, load),
    );
    const costs = Object.entries(pick(results, "cpu")).map(([name, cpu]) => [name, spread(cpu, 0)]);
    const byDefault = await deploy(true);
    const peaks = [];
    for (const [name, kind] of Object.entries(HOARDS)) peaks.push([name, await peakUnder(byDefault, kind)]);
    const killed = peaks.filter(([, peak]) => peak === "killed").length;
    return {
      targets: [
        {
          measure: "Traefik's peak memory under one address's worst, of 1,024 MB",
          result:
            killed > 0 ? "killed" : `${Math.max(...peaks.map(([, peak]) => Number.parseInt(peak, 10)))} MB`,
          target: "not killed",
          met: killed === 0,
        },
      ],
      tables: [
        [["A request over", "Traefik's CPU, µs"], ...costs],
        [["200 connections to each port, each with", "Traefik's peak memory"], ...peaks],
      ],
    };
  } finally {
    for (const { name, project } of sites) {
      await wipe(name);
      project.remove();
    }
  }
}
