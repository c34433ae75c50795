import { Construct, DataResource } from "../cdktf.ts";
import { sharedWorkload } from "../components/app.ts";
import type { Component, Workload } from "../components/component.ts";
import { edgeRoutes } from "../components/edge.ts";
import { healthPass, healthTarget } from "../components/health.ts";
import { componentsOf, isTask } from "../components/index.ts";
import type { Environment } from "../description/environment.ts";
import { networkName } from "../names.ts";
import type { Running, Runtime, Started } from "../runtimes/runtime.ts";
import { tmpfsOf, volumeName } from "../runtimes/spelling.ts";
import { allSecrets } from "../secrets/names.ts";
import type { Migration, Releasing, SecretFiles, StepContext } from "../steps.ts";
import { addressed, local } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import { builtImage } from "./build.ts";
import { type PinnedImage, pulledImage } from "./images.ts";
import type { Services } from "./services.ts";
import { step } from "./step.ts";
import { declareSecretFiles } from "./volumes.ts";

/**
 * The app and its workers. In order: migrate, start the new containers beside the old, switch the
 * routes, and only then let Terraform remove the old ones.
 */
export class Release extends Construct {
  readonly app: Running;
  readonly workers: readonly Running[];
  /** Done once the new release has the traffic. */
  readonly switched: DataResource;
  readonly #environment: Environment;
  readonly #context: StepContext;
  readonly #image: PinnedImage;
  readonly #releasing: Releasing;
  readonly #secretFiles?: SecretFiles;

  constructor(
    scope: Construct,
    environment: Environment,
    context: StepContext,
    runtime: Runtime,
    services: Services,
    mayLeaveData: boolean,
  ) {
    super(scope, "release");
    this.#environment = environment;
    this.#context = context;
    const components = componentsOf(environment);
    const released = components.filter(({ kind }) => kind.lifecycle === "release");
    const app = released.find(({ kind }) => kind.traffic === "routed") as Component;
    const { build, image } = environment.app;
    this.#image = build
      ? builtImage(this, environment, build, context)
      : pulledImage(this, app.id, image as string);
    this.#releasing = { isBuilt: build !== undefined, secrets: allSecrets(environment) };
    if (environment.app.secretsAsFiles) this.#secretFiles = declareSecretFiles(this, environment);

    const task = components.find(({ kind }) => isTask(kind.role));
    const release = this.#begin(released, task, services, mayLeaveData);
    const start = (component: Component) => runtime.start(this, component, this.#image, release.id);
    const [newApp, newWorkers] = [start(app), released.filter((each) => each !== app).map(start)];
    this.app = newApp.resource;
    this.workers = newWorkers.map(({ resource }) => resource);
    this.switched = this.#switchTo(newApp, newWorkers, services);
  }

  #begin(
    released: readonly Component[],
    task: Component | undefined,
    services: Services,
    mayLeaveData: boolean,
  ): DataResource {
    const { name, swarm } = this.#environment;
    const processes = released.map(({ id, workload, replicas }) => ({ id, workload, replicas }));
    const migration = task && this.#migration(task.workload);
    const input = { image: this.#image.id, migration, secretFiles: this.#secretFiles };
    const spec = local(this, "spec_release", { name, encrypted: swarm?.encrypted, processes, ...input });
    const shared = sharedWorkload(this.#environment);
    const mounted = [...shared.mounts.map(({ target }) => target), ...Object.keys(tmpfsOf(shared))];
    return addressed(
      new DataResource(this, "release", {
        triggersReplace: { revision: expression(`sha256(jsonencode(${spec}))`) },
        dependsOn: [services.ready],
        provisioners: [
          step(this, "release", this.#context, { ...input, ...this.#releasing, mounted, mayLeaveData }),
        ],
      }),
    );
  }

  #migration(workload: Workload): Migration {
    const { command = [], user, env, readOnly, memoryMb } = workload;
    const environment = this.#environment;
    return {
      ...{ image: this.#image.id, command, user, env, readOnly, memoryMb },
      networks: workload.networks.map((network) => networkName(environment, network)),
      mounts: workload.mounts.map((mount) => ({ ...mount, volume: volumeName(environment, mount.volume) })),
      tmpfs: tmpfsOf(workload),
      timeoutMs: environment.app.migrateTimeout,
    };
  }

  #switchTo({ names, hosts }: Started, workers: readonly Started[], services: Services): DataResource {
    const { domains, swarm, app: settings } = this.#environment;
    const input = {
      edge: services.edge.id,
      app: names,
      replicas: hosts,
      health: healthTarget(this.#environment),
      healthPass: healthPass(this.#environment),
      workers: workers.flatMap((worker) => worker.names),
      routes: edgeRoutes(this.#environment, hosts),
      domains,
      startTimeoutMs: settings.startTimeout,
      drainTimeoutMs: settings.drainTimeout,
      secretsVolume: this.#secretFiles?.volume,
      ...this.#releasing,
    };
    return addressed(
      new DataResource(this, "switch", {
        triggersReplace: {
          routes: expression("jsonencode(local.step_switch.routes)"),
          edge: input.edge,
          edgeNodes: swarm?.edges,
          workers: input.workers,
        },
        provisioners: [step(this, "switch", this.#context, input)],
      }),
    );
  }
}
