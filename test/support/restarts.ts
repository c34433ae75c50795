/** What a deploy restarts, held against what its plan announced. */
import { expect } from "vitest";
import { containers } from "./lab.ts";
import { failures, steadyLoad } from "./load.ts";
import { start } from "./run.ts";

const TITLES = {
  edge: "Traefik",
  valkey: "Valkey",
  postgres: "Postgres",
  app: "the app",
  worker: "the worker",
};

const roleOf = (line) => Object.keys(TITLES).find((role) => line.startsWith(TITLES[role])) ?? line;

async function runs(name) {
  return (await containers(name)).map(({ Id, State, Config }) => ({
    role: Config.Labels["firsthop.role"],
    run: `${Id} ${State.StartedAt}`,
  }));
}

/**
 * Runs `deploy` under load. Exactly what the plan names must restart. Each kind of request `needs` some
 * servers, and may fail only from the stop of one that restarts to the first answer after its start.
 */
export async function deployAsPlanned(name, plan, kinds, deploy) {
  const before = await runs(name);
  const filters = [`label=firsthop.name=${name}`, "event=kill", "event=start"];
  const watcher = start("docker", [
    ...["events", "--since", String(Date.now() / 1000), "--format", "{{json .}}"],
    ...filters.flatMap((filter) => ["--filter", filter]),
  ]);
  const load = steadyLoad(kinds);
  try {
    await deploy();
  } finally {
    await load.stop();
    watcher.child.kill();
  }

  const after = await runs(name);
  const restarted = before.filter(({ run }) => !after.some((each) => each.run === run));
  const announced = plan.restarts.filter((line) => !line.startsWith("the migration")).map(roleOf);
  expect(new Set(restarted.map(({ role }) => role))).toEqual(new Set(announced));

  const events = (await watcher.done).stdout
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  const timeOf = (role, action) =>
    events.find(({ Action, Actor }) => Action === action && Actor.Attributes["firsthop.role"] === role)
      ?.timeNano /
      1e6 -
    performance.timeOrigin;
  for (const [kind, { needs }] of Object.entries(kinds)) {
    const answers = load.answers.filter((answer) => answer.kind === kind);
    const outages = needs
      .filter((role) => announced.includes(role))
      .map((role) => ({
        from: timeOf(role, "kill"),
        to: answers.find(({ status, sentAt }) => status === 200 && sentAt > timeOf(role, "start"))?.sentAt,
      }));
    const isExcused = ({ sentAt, ms }) => outages.some(({ from, to }) => sentAt + ms >= from && sentAt < to);
    expect(failures(answers).filter((answer) => !isExcused(answer))).toEqual([]);
    expect(answers.at(-1)?.status).toBe(200);
  }
  return load.answers;
}
