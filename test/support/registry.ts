import { mkdirSync } from "node:fs";
import { vi } from "vitest";
import { docker } from "./lab.ts";
import { must } from "./run.ts";

export const REGISTRY_LOGIN = { username: "deploy", password: "registry secret" };

/** A real registry that keeps its files in the project. `launcher` is the command that it runs under. */
export async function startRegistry(project, address, { isPrivate = false, launcher = [] } = {}) {
  const folder = `registry-${address.split(":").at(-1)}`;
  const { username, password } = REGISTRY_LOGIN;
  const hashing = `console.log(Bun.password.hashSync("${password}", { algorithm: "bcrypt", cost: 4 }))`;
  const config = {
    version: "0.1",
    http: { addr: address },
    storage: { filesystem: { rootdirectory: project.path(folder) } },
    ...(isPrivate && { auth: { htpasswd: { realm: "test", path: project.path(`${folder}/htpasswd`) } } }),
  };
  mkdirSync(project.path(folder));
  project
    .write(`${folder}/htpasswd`, `${username}:${await must("bun", ["-e", hashing])}\n`)
    .write(`${folder}/registry.yml`, JSON.stringify(config))
    .write(
      `${folder}/config.json`,
      JSON.stringify({ auths: { [address]: { auth: btoa(`${username}:${password}`) } } }),
    );
  const [program, ...args] = [...launcher, "docker-registry", "serve", `${folder}/registry.yml`];
  const { child } = project.start(program, args);
  return {
    /** Leaves the engine without the name, so that a deploy has to pull it. */
    async push(image, name) {
      await docker("tag", image, name);
      await vi.waitFor(() => docker("--config", project.path(folder), "push", name), 120_000);
      await docker("rmi", name);
    },
    stop: () => child.kill(),
  };
}
