/** Compares the host's memory with the limits of all that runs at once during a release. */
import { componentsOf } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import type { Check } from "./check.ts";

/** For the kernel, Docker and sshd. */
const SYSTEM_MB = 256;
/** What a bundler commonly takes. */
const USUAL_BUILD_MB = 1024;

export function checkMemory(environment: Environment, hostBytes: number): Check {
  const { app } = environment;
  const hostMb = Math.round(hostBytes / 2 ** 20);
  const parts = componentsOf(environment).map(({ kind, setting, replicas, workload }) => ({
    lifecycle: kind.lifecycle,
    setting,
    mb: replicas * workload.memoryMb,
  }));
  const total = (wanted: string) =>
    parts.reduce((sum, { lifecycle, mb }) => sum + (lifecycle === wanted ? mb : 0), 0);
  const [servers, release, migration] = [total("server"), total("release"), total("task")];
  const build = app?.build && !app.send ? (app.build.memoryMb ?? USUAL_BUILD_MB) : 0;
  // These follow one another. With stopFirst, only the build runs beside the old release.
  const phases = [
    { what: "a second release", mb: app?.stopFirst ? 0 : release },
    { what: "the migration", mb: app?.stopFirst ? 0 : migration },
    { what: "a build", mb: build },
  ];
  const peak = phases.reduce((most, each) => (each.mb > most.mb ? each : most));
  const shares = [
    { what: "the system", mb: SYSTEM_MB },
    { what: "the servers", mb: servers },
    { what: "the serving release", mb: release },
    peak,
  ].filter(({ mb }) => mb > 0);
  const neededMb = shares.reduce((sum, { mb }) => sum + mb, 0);
  const sum = shares.map(({ what, mb }) => `${mb} for ${what}`).join(", ");
  const facts = `the host has ${hostMb} MB, and a release may take ${neededMb} MB: ${sum}`;
  if (neededMb <= hostMb) return { name: "Memory", status: "ok", detail: facts };

  const largest = parts
    .filter(({ lifecycle, setting }) => lifecycle !== "task" && setting !== "agent")
    .sort((a, b) => b.mb - a.mb)
    .slice(0, 3)
    .map(({ setting, mb }) => `${setting}.memoryMb (${mb} MB in all)`);
  const fixes = [
    `Lower ${largest.join(" or ")}${app && app.replicas > 1 ? ", or app.replicas" : ""}, or use a larger host.`,
    ...(peak.what === "a build"
      ? ["With app.send, or from the deploy workflow, the host builds nothing."]
      : []),
  ];
  return {
    name: "Memory",
    status: "warning",
    detail: [
      `${facts}. These are limits, which "firsthop status" shows beside what is in use.`,
      ...fixes,
    ].join("\n"),
  };
}
