import { Construct, DataResource } from "../cdktf.ts";
import { appWorkload, sharedWorkload, workerWorkload } from "../components/app.ts";
import { edgeRoutes } from "../components/edge.ts";
import { healthPass, healthTarget } from "../components/health.ts";
import type { Environment } from "../description/environment.ts";
import { networkName } from "../names.ts";
import type { Process, Running, Runtime, Started } from "../runtimes/runtime.ts";
import { tmpfsOf, volumeName } from "../runtimes/spelling.ts";
import { allSecrets } from "../secrets/names.ts";
import type { Migration, SecretFiles, StepContext } from "../steps.ts";
import { addressed, local } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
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
  readonly #isBuilt: boolean;
  readonly #secrets: readonly string[];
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
    const { build, image } = environment.app;
    this.#isBuilt = build !== undefined;
    this.#image = build
      ? builtImage(this, environment, build, context)
      : pulledImage(this, "app", image as string);
    this.#secrets = allSecrets(environment);
    if (environment.app.secretsAsFiles) this.#secretFiles = declareSecretFiles(this, environment);
    const app = { id: "app", workload: appWorkload(environment), replicas: environment.app.replicas };
    const workers = Object.entries(environment.workers).map(([name, worker]) => ({
      id: `worker_${name}`,
      workload: workerWorkload(environment, worker),
      replicas: worker.replicas,
    }));

    const release = this.#begin([app, ...workers], services, mayLeaveData);
    const start = (process: Process) => runtime.start(this, process, this.#image, release.id);
    const [newApp, newWorkers] = [start(app), workers.map(start)];
    this.app = newApp.resource;
    this.workers = newWorkers.map(({ resource }) => resource);
    this.switched = this.#switchTo(newApp, newWorkers, services);
  }

  #begin(processes: readonly Process[], services: Services, mayLeaveData: boolean): DataResource {
    const { name, swarm } = this.#environment;
    const input = { image: this.#image.id, migration: this.#migration(), secretFiles: this.#secretFiles };
    const spec = local(this, "spec_release", { name, encrypted: swarm?.encrypted, processes, ...input });
    const shared = sharedWorkload(this.#environment);
    const mounted = [...shared.mounts.map(({ target }) => target), ...Object.keys(tmpfsOf(shared))];
    return addressed(
      new DataResource(this, "release", {
        triggersReplace: { revision: expression(`sha256(jsonencode(${spec}))`) },
        dependsOn: [services.ready],
        provisioners: [
          step(this, "release", this.#context, {
            ...input,
            mounted,
            mayLeaveData,
            isBuilt: this.#isBuilt,
            secrets: this.#secrets,
          }),
        ],
      }),
    );
  }

  #migration(): Migration | undefined {
    const { app } = this.#environment;
    if (!app.migrate) return undefined;
    const shared = sharedWorkload(this.#environment);
    return {
      image: this.#image.id,
      command: app.migrate.map(literal),
      user: shared.user,
      env: shared.env,
      networks: shared.networks.map((network) => networkName(this.#environment, network)),
      mounts: shared.mounts.map((mount) => ({
        ...mount,
        volume: volumeName(this.#environment, mount.volume),
      })),
      readOnly: shared.readOnly,
      tmpfs: tmpfsOf(shared),
      memoryMb: app.memoryMb,
      timeoutMs: app.migrateTimeout,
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
      isBuilt: this.#isBuilt,
      secretsVolume: this.#secretFiles?.volume,
      secrets: this.#secrets,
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
