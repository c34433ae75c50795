import { Annotations, type Construct, Secret, Service } from "../cdktf.ts";
import { appSecrets, releaseLabels } from "../components/app.ts";
import { type AppEnvironment, type Environment, hasApp } from "../description/environment.ts";
import { DOCKER_HUB, isKnownPublic, loginServerOf, registryFor, registryOf } from "../description/images.ts";
import type { Swarm } from "../description/schema.ts";
import { dockerName, LABELS, nodeConstraint } from "../names.ts";
import { secret } from "../secrets/names.ts";
import { addressed } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
import type { Runtime } from "./runtime.ts";
import { serviceConfig } from "./service.ts";
import { labelList, releaseName } from "./spelling.ts";

/** The engine adds the platforms that the image's registry lists. */
const SET_BY_ENGINE = ["task_spec[0].placement[0].platforms"];

/** Each server, and each process of each release, is a service. */
export function swarm(scope: Construct, environment: Environment, { encrypted }: Swarm): Runtime {
  const secrets =
    hasApp(environment) && environment.app.secretsAsFiles ? declareSecrets(scope, environment) : undefined;
  Annotations.of(scope).addWarning(
    `A swarm hides IPv6 clients' addresses, so give the domains of ${environment.id} no AAAA record.`,
  );
  return {
    networkSettings: {
      driver: "overlay",
      // Migrations run as plain containers.
      attachable: true,
      options: encrypted ? { encrypted: "true" } : undefined,
    },

    serve(scope, { id, name, kind, workload, place }, image) {
      const constraints = place && [nodeConstraint(environment, place)];
      const isPrivateOnHub = registryOf(image.reference) === DOCKER_HUB && !isKnownPublic(image.reference);
      const auth = isPrivateOnHub || kind.isForeign ? loginFor(environment, image.reference) : undefined;
      return addressed(
        new Service(scope, id, {
          ...serviceConfig(environment, workload, { image: image.reference, constraints }),
          name: dockerName(environment, name),
          mode: kind.onEveryNode ? { global: true } : { replicated: { replicas: 1 } },
          auth,
          lifecycle: { ignoreChanges: [...(auth ? ["auth"] : []), ...SET_BY_ENGINE] },
        }),
      );
    },

    start(scope, { id, name: stem, workload, replicas, place }, image, releaseId) {
      const mounts = workload.mounts.filter(({ volume }) => volume !== "secrets");
      const config = serviceConfig(
        environment,
        { ...workload, mounts },
        {
          image: image.reference,
          constraints: place && [nodeConstraint(environment, place)],
          labels: { [LABELS.release]: releaseId },
          // A name for each replica, which its successor on another node keeps.
          hostname: "{{.Service.Name}}-{{.Task.Slot}}",
          // The provider updates a service in place, which drops requests, unless a setting such as this changes.
          hosts: [{ host: `release-${releaseId}`, ip: "127.0.0.1" }],
          secrets,
        },
      );
      const resource = addressed(
        new Service(scope, id, {
          ...config,
          auth: loginFor(environment, environment.app?.image ?? ""),
          name: releaseName(environment, stem),
          mode: { replicated: { replicas } },
          lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name", "auth", ...SET_BY_ENGINE] },
        }),
      );
      const name = expression(`docker_service.${id}.name`);
      const hosts = Array.from({ length: replicas }, (_, index) => `${name}-${index + 1}`);
      return { resource, names: [name], hosts };
    },
  };
}

/** Other nodes pull with the login that the service is given. The provider finds none for Docker Hub itself. */
function loginFor({ registries }: Environment, image: string) {
  const registry = registryFor(registries, image);
  if (!registry) return undefined;
  const { address, username, passwordSecret } = registry;
  return {
    serverAddress: loginServerOf(address),
    username: literal(username),
    password: expression(secret(passwordSecret)),
  };
}

/** A secret cannot change, nor go while it is in use, so each value has a new name. */
function declareSecrets(scope: Construct, environment: AppEnvironment) {
  return Object.entries(appSecrets(environment)).map(([name, value]) => {
    const file = addressed(
      new Secret(scope, `file_${name.replaceAll(".", "-dot-")}`, {
        name: dockerName(environment, `secret-${expression("substr(uuid(), 0, 8)")}`),
        data: expression(`base64encode("${value}")`),
        labels: labelList(releaseLabels(environment)),
        lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name"] },
      }),
    );
    return { secretId: file.id, secretName: file.name, fileName: name };
  });
}
