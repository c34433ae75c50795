import { Construct, DataResource } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { addressed, expression, literal, local } from "../hcl.ts";
import { appImage, type PinnedImage } from "../images.ts";
import { dockerName, networkName } from "../names.ts";
import type { Process, Running, Runtime, Started } from "../runtimes/runtime.ts";
import { tmpfsOf } from "../runtimes/spelling.ts";
import { allSecrets } from "../secrets/secrets.ts";
import type { Migration, StepContext } from "../steps.ts";
import { appSecrets, appWorkload, sharedWorkload, workerWorkload } from "../workloads/app.ts";
import { edgeRoutes } from "../workloads/edge.ts";
import { healthRequest } from "../workloads/health.ts";
import type { Services } from "./services.ts";
import { step } from "./step.ts";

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
  readonly #secrets: readonly string[];

  constructor(
    scope: Construct,
    environment: Environment,
    context: StepContext,
    runtime: Runtime,
    services: Services,
  ) {
    super(scope, "release");
    this.#environment = environment;
    this.#context = context;
    this.#image = appImage(this, environment);
    this.#secrets = allSecrets(environment);
    const app = { id: "app", workload: appWorkload(environment), replicas: environment.app.replicas };
    const workers = Object.entries(environment.workers).map(([name, worker]) => ({
      id: `worker_${name}`,
      workload: workerWorkload(environment, worker),
      replicas: worker.replicas,
    }));

    const release = this.#begin([app, ...workers], services);
    const start = (process: Process) => runtime.start(this, process, this.#image, release.id);
    const [newApp, newWorkers] = [start(app), workers.map(start)];
    this.app = newApp.resource;
    this.workers = newWorkers.map(({ resource }) => resource);
    this.switched = this.#switchTo(newApp, newWorkers, services);
  }

  #begin(processes: readonly Process[], services: Services): DataResource {
    const { app, name, swarm } = this.#environment;
    const input = {
      migration: this.#migration(),
      secretFiles: app.secretsAsFiles ? appSecrets(this.#environment) : undefined,
    };
    const hasWork = input.migration !== undefined || input.secretFiles !== undefined;
    const spec = local(this, "spec_release", {
      name,
      image: this.#image.id,
      encrypted: swarm?.encrypted,
      processes,
      ...input,
    });
    return addressed(
      new DataResource(this, "release", {
        triggersReplace: { revision: expression(`sha256(jsonencode(${spec}))`) },
        dependsOn: [services.ready],
        provisioners: hasWork
          ? [step(this, "release", this.#context, { ...input, secrets: this.#secrets })]
          : undefined,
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
        volume: dockerName(this.#environment, mount.volume),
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
      replicas: hosts.map((name) => ({ name, requestFromEdge: healthRequest(this.#environment, name) })),
      workers: workers.flatMap((worker) => worker.names),
      routes: edgeRoutes(this.#environment, hosts),
      domains,
      startTimeoutMs: settings.startTimeout,
      drainTimeoutMs: settings.drainTimeout,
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
