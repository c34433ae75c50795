/** The logins that Terraform's provider pulls with: those in `registries`, then the user's own. */
import { rmSync } from "node:fs";
import type { Construct } from "../cdktf.ts";
import { writePrivately } from "../checkout/private-file.ts";
import { componentsOf } from "../components/index.ts";
import type { Environment } from "../description/environment.ts";
import {
  canonicalRegistry,
  DOCKER_HUB,
  HUB_NAMES,
  isKnownPublic,
  registryFor,
  registryIn,
  registryOf,
} from "../description/images.ts";
import { PRIVATE_DIRECTORY } from "../secrets/files.ts";
import { secret } from "../secrets/names.ts";
import { fromStack } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
import { configFile, dockerLogin, hasLogin } from "./docker-config.ts";

interface RegistryAuth {
  readonly address: string;
  readonly username: string;
  readonly password?: string;
  readonly configFile?: string;
}

export function registryAuth(scope: Construct, environment: Environment): RegistryAuth[] {
  const { id, app, registries, toolsImage } = environment;
  const pulled = app?.send ? undefined : app?.image;
  const images = [toolsImage, ...componentsOf(environment).flatMap(({ image = pulled }) => image ?? [])];
  // The provider finds a login by the very letters that an image's name starts with.
  const spellings = (registry: string) => [
    ...new Set([
      ...(registry === DOCKER_HUB ? HUB_NAMES : [registry]),
      ...images.filter((image) => registryOf(image) === registry).flatMap((image) => registryIn(image) ?? []),
    ]),
  ];
  const logins = new Map<string, Omit<RegistryAuth, "address">>();
  for (const { address, username, passwordSecret } of registries.toReversed()) {
    const password = expression(secret(passwordSecret));
    logins.set(canonicalRegistry(address), { username: literal(username), password });
  }

  const others = images.filter((image) => !isKnownPublic(image) && !registryFor(registries, image));
  const wanted = new Set(others.map(registryOf));
  const hub = copyHubLogin(scope, id, wanted.delete(DOCKER_HUB));
  if (hub) logins.set(DOCKER_HUB, hub);
  for (const registry of [...wanted].filter(hasLogin)) {
    // With no username at all, the provider would take DOCKER_REGISTRY_USER.
    logins.set(registry, { username: "", configFile: literal(configFile()) });
  }
  return [...logins].flatMap(([registry, login]) =>
    spellings(registry).map((address) => ({ address, ...login })),
  );
}

/** The provider looks for Docker Hub's login under a name that `docker login` does not use, so it gets a copy. */
function copyHubLogin(scope: Construct, id: string, isWanted: boolean) {
  const file = `${PRIVATE_DIRECTORY}/${id}.hub-login.json`;
  const login = isWanted && dockerLogin(DOCKER_HUB);
  if (!login) {
    rmSync(file, { force: true });
    return undefined;
  }
  writePrivately(file, JSON.stringify(login));
  const field = (name: string) =>
    expression(`sensitive(try(jsondecode(file("${fromStack(scope, file)}")).${name}, ""))`);
  return { username: field("username"), password: field("password") };
}
