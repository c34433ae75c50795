/** One environment, and checkouts of it that share nothing but its host. */
import { expect, vi } from "vitest";
import { fixtureEnvironment, MIGRATE } from "../deployed/fixture/index.ts";
import { send } from "./http.ts";
import { containers, HOST, newClient, wipe } from "./lab.ts";
import { failures, steadyLoad } from "./load.ts";
import { Project } from "./project.ts";

export class Team {
  #projects = [];

  /** `settings` are part of every description, and `env` of every checkout. */
  constructor(id, port, settings = {}, env = {}) {
    Object.assign(this, { id, port, settings, env, name: `firsthop-${id}` });
  }

  checkout(env) {
    const project = new Project({ ...this.env, ...env });
    this.#projects.push(project);
    return project;
  }

  describe(project, RELEASE, { BEHAVIOUR, app, ...changes } = {}) {
    const own = {
      migrate: MIGRATE,
      stopTimeout: "1s",
      env: { RELEASE, BEHAVIOUR },
      ...this.settings.app,
      ...app,
    };
    return project.describe({
      [this.id]: fixtureEnvironment(this.port, { ...this.settings, ...changes, app: own }),
    });
  }

  /** `firsthop deploy --yes`, which may fail. */
  tryShip(project, release, changes) {
    return this.describe(project, release, changes).startShipping("deploy", this.id).done;
  }

  ship(project, release, changes) {
    return this.describe(project, release, changes).ship(this.id);
  }

  visit(path) {
    return send(`http://app.test:${this.port}${path}`, { to: HOST, from: newClient() });
  }

  /** With a new login to both stores. After a restart, Traefik takes a moment to find the replica healthy. */
  expectToServe(release) {
    const check = async () => expect((await this.visit("/log-in")).text).toBe(JSON.stringify(release));
    return vi.waitFor(check, { timeout: 30_000, interval: 200 });
  }

  /** Each container's name, and when it started. */
  async starts(pattern = /./) {
    const all = (await containers(this.name)).filter(({ Name }) => pattern.test(Name));
    return Object.fromEntries(all.map(({ Name, State }) => [Name, State.StartedAt]));
  }

  /** Runs `work` while each request logs in to both stores anew, and checks that none failed. */
  async withoutFailedLogins(work) {
    const load = steadyLoad({ login: { everyMs: 50, send: () => this.visit("/log-in") } });
    await work().finally(() => load.stop());
    expect(failures(load.answers)).toEqual([]);
    expect(load.answers.length).toBeGreaterThan(10);
  }

  /** The command must exit with 1 and say this, and no container may be touched. */
  async expectRefusal(command, words) {
    const before = await this.starts();
    const { code, output } = await command();
    expect(output.replace(/\s+/g, " ")).toMatch(words);
    expect(code).toBe(1);
    expect(await this.starts()).toEqual(before);
  }

  async remove() {
    await wipe(this.name);
    for (const project of this.#projects) project.remove();
  }
}
