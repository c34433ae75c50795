/** An image on the deploying machine's own engine: the one that `docker` would use. */
import { spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import { at, isObject } from "../terraform/templates.ts";

const INSPECT_TIMEOUT_MS = 15_000;

/** What every engine reports of an image's settings. Older ones add empty fields, and drop those they do not know. */
const SETTINGS = [
  ...["Entrypoint", "Cmd", "Env", "User", "WorkingDir", "ExposedPorts", "Volumes", "Labels", "StopSignal"],
  ...["Healthcheck.Test", "Healthcheck.Interval", "Healthcheck.Timeout", "Healthcheck.Retries"],
];

export interface Inspected {
  readonly Os: string;
  readonly Architecture: string;
  readonly Config?: object;
  readonly RootFS: { readonly Layers?: readonly string[] };
}

/** The same for one image on any engine. Its ID is not: each image store takes it from another part. */
export function fingerprintOf({ Os, Architecture, Config, RootFS }: Inspected): string {
  const settings = SETTINGS.map((path) => {
    const value = at(Config, ...path.split("."));
    const plain = isObject(value) ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)) : value;
    return !plain || (Array.isArray(plain) && plain.length === 0) ? null : plain;
  });
  return hash("sha256", JSON.stringify([Os, Architecture, RootFS.Layers ?? [], settings]));
}

/** Either is empty. Not having the image is no error, as only a deploy needs it. */
export function lookForOwnImage(name: string): { fingerprint: string; lack: string } {
  const { status, stdout, stderr, error } = spawnSync("docker", ["image", "inspect", "--", name], {
    encoding: "utf8",
    timeout: INSPECT_TIMEOUT_MS,
  });
  if (status === 0) return { fingerprint: fingerprintOf(JSON.parse(stdout)[0]), lack: "" };
  return { fingerprint: "", lack: notOnThisMachine(name, error?.message ?? stderr) };
}

export function notOnThisMachine(name: string, said: string): string {
  return `app.send takes ${name} from this machine's Docker, which did not give it (${said.trim()}). Start Docker and build or pull the image here, or turn app.send off to have the host pull it.`;
}
