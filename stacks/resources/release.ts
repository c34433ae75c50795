import { assetSteps } from "../assets/step.ts";
import type { Construct, DataResource } from "../cdktf.ts";
import type { Component, Workload } from "../components/component.ts";
import { edgeRoutes } from "../components/edge.ts";
import { healthPass, healthTarget } from "../components/health.ts";
import { componentsOf, isTask } from "../components/index.ts";
import { taskWorkload } from "../components/task.ts";
import { secretVariableNames } from "../components/variables.ts";
import { type AppEnvironment, hasApp } from "../description/environment.ts";
import { hostsOf } from "../description/guests.ts";
import { networkName } from "../names.ts";
import type { Running } from "../runtimes/runtime.ts";
import { mountedPaths, tmpfsOf, volumeName } from "../runtimes/spelling.ts";
import { allSecrets, passwordsOf } from "../secrets/names.ts";
import type { Migration } from "../steps.ts";
import { revisionOf } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import { builtImage } from "./build.ts";
import { type PinnedImage, pulledImage } from "./images.ts";
import { sentImage } from "./send.ts";
import type { Services } from "./services.ts";
import { type Site, Stage } from "./stage.ts";
import { creationOf, declareSecretFiles, volumeUserOf } from "./volumes.ts";

/**
 * The app and its workers. In order: migrate, start the new containers beside the old, switch the
 * routes, and only then let Terraform remove the old ones. With no app, only the routes are written.
 */
export class Release extends Stage {
  /** Undefined with `app: false`. */
  readonly app: Running | undefined;
  readonly workers: readonly Running[];
  /** Done once the new release has the traffic. */
  readonly switched: DataResource;

  constructor(scope: Construct, site: Site, services: Services, mayLeaveData: boolean) {
    super(scope, "release", site);
    const { environment } = site;
    const started = hasApp(environment) ? this.#start(environment, services, mayLeaveData) : undefined;
    this.app = started?.app;
    this.workers = started?.workers ?? [];
    const input = {
      domains: hostsOf(environment),
      routes: edgeRoutes(environment, started?.release.replicas ?? []),
      release: started?.release,
      passwords: passwordsOf(environment),
    };
    this.switched = this.step("switch", input, {
      triggersReplace: {
        routes: expression("jsonencode(local.step_switch.routes)"),
        edge: services.edge?.id,
        edgeNodes: environment.swarm?.edges,
        workers: started?.release.workers ?? [],
        join: environment.join,
        prepare: services.prepared.id,
      },
      // Replicas come after the servers, and so does all that names them.
      dependsOn: started ? undefined : [services.ready],
    });
  }

  #start(environment: AppEnvironment, services: Services, mayLeaveData: boolean) {
    const { runtime } = this.site;
    const { name, swarm, app: settings } = environment;
    const components = componentsOf(environment);
    const app = components.find(({ kind }) => kind.traffic === "routed") as Component;
    const released = components.filter(({ kind }) => kind.lifecycle === "release");
    const task = components.find(({ kind }) => isTask(kind.role));
    const image = this.#image(app.id, settings);
    const secretFiles = settings.secretsAsFiles ? declareSecretFiles(this, environment) : undefined;
    const shared = {
      isBuilt: settings.build !== undefined || settings.send,
      secrets: allSecrets(environment),
    };
    const content = {
      image: image.id,
      migration: task && migrationOf(environment, task.workload, image),
      secretFiles,
    };
    const processes = released.map(({ id, workload, replicas }) => ({ id, workload, replicas }));
    const revision = revisionOf(this, "release", {
      name,
      encrypted: swarm?.encrypted,
      processes,
      volumes: app.files?.length ? app.files.map(creationOf) : undefined,
      ...content,
    });
    const volumeUser = volumeUserOf(environment, image.id, app.workload);
    const files = {
      ...volumeUser,
      mounted: mountedPaths(app.workload),
      mayLeaveData,
      stopsFirst: settings.stopFirst,
    };
    const assets = assetSteps(this, image.id, shared, services.ready);
    const when = { triggersReplace: { revision }, dependsOn: [services.ready, ...assets] };
    const seed = environment.preview?.seed;
    const record = {
      plannedAt: expression("plantimestamp()"),
      imageName: settings.image ?? image.name,
      reference: swarm && image.reference,
      secretVariables: secretVariableNames(environment),
      seed: seed && migrationOf(environment, taskWorkload(environment, seed), image),
      isBackedUp: environment.backups ? (true as const) : undefined,
    };
    const release = this.step("release", { ...content, ...shared, ...files, ...record }, when);

    const start = (component: Component) => runtime.start(this, component, image, release.id);
    const replicas = start(app);
    const workers = released.filter(({ id }) => id !== app.id).map(start);
    return {
      app: replicas.resource,
      workers: workers.map(({ resource }) => resource),
      release: {
        app: replicas.names,
        workers: workers.flatMap(({ names }) => names),
        replicas: replicas.hosts,
        health: healthTarget(environment),
        healthPass: healthPass(environment),
        startTimeoutMs: settings.startTimeout,
        drainTimeoutMs: settings.drainTimeout,
        secretsVolume: secretFiles?.volume,
        volumePaths: volumeUser.volumes.map(({ target }) => target),
        ...shared,
      },
    };
  }

  #image(id: string, { build, send, image = "" }: AppEnvironment["app"]): PinnedImage {
    if (build) return builtImage(this, build);
    return send ? sentImage(this, image) : pulledImage(this, id, image);
  }
}

function migrationOf(environment: AppEnvironment, workload: Workload, image: PinnedImage): Migration {
  const { entrypoint, command = [], user, capabilities, env, readOnly, memoryMb, cpus } = workload;
  return {
    ...{ image: image.id, entrypoint, command, user, capabilities, env, readOnly, memoryMb, cpus },
    networks: workload.networks.map((network) => networkName(environment, network)),
    mounts: workload.mounts.map((mount) => ({ ...mount, volume: volumeName(environment, mount.volume) })),
    tmpfs: tmpfsOf(workload),
    timeoutMs: environment.app.migrateTimeout,
  };
}
