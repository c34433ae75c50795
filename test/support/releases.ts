import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { fixtureEnvironment, MIGRATE, WORK } from "../deployed/fixture/index.ts";
import { send, tally } from "./http.ts";
import { containers, HOST, newClient } from "./lab.ts";
import { failures, steadyLoad } from "./load.ts";

/** The fixture with two replicas, a worker and a migration, as one environment of a project. */
export class Releases {
  constructor(project, id, port) {
    Object.assign(this, { project, id, port, name: `firsthop-${id}` });
  }

  describe(RELEASE, { BEHAVIOUR, app, ...changes } = {}) {
    this.project.describe({
      [this.id]: fixtureEnvironment(this.port, {
        workers: { jobs: { command: WORK } },
        limits: { routes: { limited: { path: "/api/limited", limit: 3, window: "1h" } } },
        ...changes,
        app: { replicas: 2, migrate: MIGRATE, env: { RELEASE, BEHAVIOUR }, ...app },
      }),
    });
    return this.project;
  }

  visit(path, options, origin = `http://app.test:${this.port}`) {
    return send(origin + path, { to: HOST, from: newClient(), ...options });
  }

  async json(path) {
    return (await this.visit(path)).json();
  }

  async serviceStarts() {
    const services = (await containers(this.name)).filter(({ Name }) =>
      /-(edge|valkey|postgres)$/.test(Name),
    );
    return Object.fromEntries(services.map(({ Name, State }) => [Name.split("-").at(-1), State.StartedAt]));
  }

  async expectNoStrays() {
    const roles = (await containers(this.name)).map(({ Config }) => Config.Labels["firsthop.role"]);
    expect(tally(roles)).toEqual({ edge: 1, valkey: 1, postgres: 1, app: 2, worker: 1 });
  }

  /** Runs `work` under GETs, POSTs and 5-second POSTs, and checks that none failed and none was run twice. */
  async withoutLosingRequests(work) {
    const run = randomUUID();
    const post = (kind, ms) => (count) =>
      this.visit(`/record?id=${run}-${kind}-${count}&ms=${ms}`, { body: "note" });
    const load = steadyLoad({
      get: { everyMs: 20, send: () => this.visit("/healthz") },
      post: { everyMs: 30, send: post("post", 0) },
      slowA: { everyMs: 1, send: post("slowA", 5000) },
      slowB: { everyMs: 700, send: post("slowB", 5000) },
    });
    await work().finally(() => load.stop());

    expect(failures(load.answers)).toEqual([]);
    const recorded = (await this.json("/records")).filter((id) => id.startsWith(run));
    expect(new Set(recorded).size).toBe(recorded.length);
    expect(recorded).toHaveLength(load.answers.filter(({ kind }) => kind !== "get").length);
    return load.answers;
  }

  /** Ships `count` releases under load, and checks that a spent budget stays spent. Returns the answers. */
  async shipUnderLoad(count) {
    const limited = async () => (await this.visit("/api/limited", { from: "203.0.113.251" })).status;
    expect([await limited(), await limited(), await limited()]).toEqual([200, 200, 200]);
    const started = await this.serviceStarts();

    const answers = await this.withoutLosingRequests(async () => {
      for (let number = 1; number <= count; number++) {
        await this.describe(`r${number}`).deploy(this.id);
        expect(await this.json("/healthz")).toEqual({ release: `r${number}` });
        expect(await limited()).toBe(429);
      }
    });
    const slowReleases = new Set(answers.filter(({ ms }) => ms >= 5000).map(({ text }) => text));
    expect(slowReleases.size).toBeGreaterThanOrEqual(count);
    expect(await this.serviceStarts()).toEqual(started);
    await this.expectNoStrays();
    return answers;
  }
}
