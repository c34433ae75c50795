import { Construct, Container, DataResource } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { addressed, expression, literal, local } from "../hcl.ts";
import { appImage } from "../images.ts";
import { dockerName, LABELS } from "../names.ts";
import { allSecrets } from "../secrets/secrets.ts";
import type { Migration, StepContext } from "../steps.ts";
import { appSecrets, appWorkload, healthRequest, sharedWorkload, workerWorkload } from "../workloads/app.ts";
import { edgeRoutes } from "../workloads/edge.ts";
import type { Workload } from "../workloads/workload.ts";
import { containerConfig, SET_BY_ENGINE, tmpfsOf } from "./container.ts";
import type { Services } from "./services.ts";
import { step } from "./step.ts";

interface Process {
  readonly id: string;
  readonly workload: Workload;
  readonly replicas: number;
}

/**
 * The app and its workers. In order: migrate, start the new containers beside the old, switch the
 * routes, and only then let Terraform remove the old ones.
 */
export class Release extends Construct {
  readonly app: Container;
  readonly workers: readonly Container[];
  /** Done once the new release has the traffic. */
  readonly switched: DataResource;
  readonly #environment: Environment;
  readonly #context: StepContext;
  readonly #image: string;
  readonly #secrets: readonly string[];

  constructor(scope: Construct, environment: Environment, context: StepContext, services: Services) {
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
    this.app = this.#start(app, release);
    this.workers = workers.map((worker) => this.#start(worker, release));
    this.switched = this.#switchTo(app, workers, services);
  }

  #begin(processes: readonly Process[], services: Services): DataResource {
    const { app, name } = this.#environment;
    const input = {
      migration: this.#migration(),
      secretFiles: app.secretsAsFiles ? appSecrets(this.#environment) : undefined,
    };
    const hasWork = input.migration !== undefined || input.secretFiles !== undefined;
    const spec = local(this, "spec_release", { name, image: this.#image, processes, ...input });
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
      image: this.#image,
      command: app.migrate.map(literal),
      user: shared.user,
      env: shared.env,
      networks: shared.networks.map((network) => dockerName(this.#environment, network)),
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

  #start({ id, workload, replicas }: Process, release: DataResource): Container {
    // A name made from the content would collide on a retry or a revert.
    const name = dockerName(
      this.#environment,
      `${id.replace("_", "-")}-${expression("substr(uuid(), 0, 8)")}`,
    );
    return addressed(
      new Container(this, id, {
        ...containerConfig(this.#environment, workload, { [LABELS.release]: release.id }),
        count: replicas,
        name,
        image: this.#image,
        lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name", ...SET_BY_ENGINE] },
      }),
    );
  }

  #switchTo(app: Process, workers: readonly Process[], services: Services): DataResource {
    const { domains, app: settings } = this.#environment;
    const hosts = containerNames(app);
    const input = {
      edge: services.edge.id,
      replicas: hosts.map((name) => ({ name, requestFromEdge: healthRequest(this.#environment, name) })),
      workers: workers.flatMap(containerNames),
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
          workers: input.workers,
        },
        provisioners: [step(this, "switch", this.#context, input)],
      }),
    );
  }
}

function containerNames({ id, replicas }: Process): string[] {
  return Array.from({ length: replicas }, (_, index) => expression(`docker_container.${id}[${index}].name`));
}
