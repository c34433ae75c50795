/**
 * Which environment has which domain on an edge. It is kept in the edge's routes volume, as numbered editions of which
 * the highest counts. Only one of two racing deploys can link the next number, so it needs no lock that could be left.
 */

import { randomUUID } from "node:crypto";
import type Docker from "dockerode";
import { dockerName, guestNetwork, LABELS } from "../../../stacks/names.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { EDGE } from "../../../traefik/layout.ts";
import { isGuest, type Site } from "../../../traefik/sites.ts";
import { Failure } from "../../terminal/failure.ts";
import { unlessMissing } from "../engine/connect.ts";
import { runningEdges } from "../engine/containers.ts";
import { filesOf } from "../engine/edge.ts";
import { execOrFail } from "../engine/exec.ts";
import { runTaskOrFail, type TaskContext } from "../engine/task.ts";

/** Runs a command beside the routes, and returns what it printed. */
type Shell = (command: string[], env?: Record<string, string>) => Promise<string>;

const MOST_TRIES = 50;

const READ = readScript("cli/host/sites/read-register.sh");
const WRITE = readScript("cli/host/sites/write-register.sh");

export class Register {
  /** The name of the environment that owns the edge. */
  readonly name: string;
  readonly #docker: Docker;
  readonly #shell: Shell;

  constructor(docker: Docker, name: string, shell: Shell) {
    this.name = name;
    this.#docker = docker;
    this.#shell = shell;
  }

  static inside(docker: Docker, name: string, edge: Docker.Container): Register {
    return new Register(docker, name, (command, env) => execOrFail(edge, command, { env }));
  }

  /** Also of an edge that is stopped or gone. Undefined if its volume is gone too. */
  static async of(docker: Docker, context: TaskContext, name: string): Promise<Register | undefined> {
    const holder = { id: name, name };
    const [edge] = await runningEdges([docker], holder);
    if (edge) return Register.inside(docker, name, edge);
    const volume = dockerName(holder, "routes");
    if (!(await unlessMissing(docker.getVolume(volume).inspect()))) return undefined;
    const mounts = [{ volume, target: EDGE.routesDirectory }];
    return new Register(docker, name, (command, env) =>
      runTaskOrFail(docker, context, { command, env, user: EDGE.user, mounts }),
    );
  }

  async sites(): Promise<Site[]> {
    return (await this.#read()).sites;
  }

  async guests(): Promise<Site[]> {
    return (await this.sites()).filter(isGuest);
  }

  /** `change` may be called again, with what another deploy has made of them. It may throw, to refuse. */
  async change(change: (sites: readonly Site[]) => readonly Site[]): Promise<Site[]> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const { edition, sites, gone } = await this.#read();
      const text = JSON.stringify(change(sites).toSorted((a, b) => (a.name < b.name ? -1 : 1)));
      if (gone.length === 0 && text === JSON.stringify(sites)) return sites;
      for (const { name } of gone) await this.removeFilesOf(name);
      const args = [EDGE.sitesDirectory, String(edition + 1), `draft-${randomUUID()}`];
      await this.#shell(["sh", "-c", WRITE, "register", ...args], { SITES: text });
    }
    throw new Failure(
      `The list of sites on the edge of ${this.name} could not be written. Check the host's disk.`,
    );
  }

  async removeFilesOf(guest: string): Promise<void> {
    await this.#shell(["rm", "-f", ...filesOf({ name: guest, join: this.name })]);
  }

  /** A guest that was removed by hand has no network left, and must not hold its domains for good. */
  async #read(): Promise<{ edition: number; sites: Site[]; gone: Site[] }> {
    const latest = await this.#shell(["sh", "-c", READ, "register", EDGE.sitesDirectory]);
    const [, edition = "0", text = "[]"] = /^(\d+) (.*)/s.exec(latest) ?? [];
    const all = parsed(text);
    if (!all) {
      throw new Failure(
        `${EDGE.sitesDirectory}/${edition} in the edge of ${this.name} is not its list of sites. Remove that file, and run "firsthop drift --repair" for each guest and then for the owner.`,
      );
    }
    const filters = { label: [LABELS.name] };
    const networks = all.some(isGuest) ? await this.#docker.listNetworks({ filters }) : [];
    const hasNetwork = ({ name }: Site) =>
      networks.some(({ Name, Labels }) => Name === guestNetwork(name) && Labels?.[LABELS.name] === name);
    const gone = all.filter((site) => isGuest(site) && !hasNetwork(site));
    return { edition: Number(edition), sites: all.filter((site) => !gone.includes(site)), gone };
  }
}

function parsed(text: string): Site[] | undefined {
  try {
    const sites: Site[] = JSON.parse(text);
    return sites.every(({ name, domains }) => /^[a-z0-9-]+$/.test(name) && Array.isArray(domains))
      ? sites
      : undefined;
  } catch {
    return undefined;
  }
}
