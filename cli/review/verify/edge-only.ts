/** An edge with no app has no domain to ask for, so it is asked for one that it must not know. */
import type { Environment } from "../../../stacks/description/environment.ts";
import { Failure } from "../../terminal/failure.ts";
import type { Check } from "./judge.ts";
import type { Destination, Reply } from "./probe.ts";

const UNKNOWN_HOST = "firsthop-probe.invalid";

export function unknownSite({ engine, id, url }: Environment, via?: Destination) {
  const host = engine?.startsWith("ssh:") ? new URL(engine).hostname.replace(/^\[|\]$/g, "") : undefined;
  const destination = via ?? (host && { host });
  if (!destination)
    throw new Failure(
      `${id} has no app, and so no domain that leads to its host. Name the host with --connect.`,
    );
  return { url: Object.assign(new URL(url), { hostname: UNKNOWN_HOST }), via: destination };
}

export function judgeUnknownSite({ status, remoteAddress }: Reply): Check {
  const isRefused = status === 404;
  return {
    check: "unknown-host",
    subject: remoteAddress,
    result: isRefused ? "passed" : "failed",
    detail: isRefused
      ? "A host that is no guest's gets 404. There is no app to check: verify each guest."
      : `A host that is no guest's got ${status}, not 404. Run firsthop drift.`,
  };
}
