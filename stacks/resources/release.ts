import type { Construct, DataResource } from "../cdktf.ts";
import type { Component } from "../components/component.ts";
import { edgeRoutes } from "../components/edge.ts";
import { healthPass, healthTarget } from "../components/health.ts";
import { componentsOf, isTask } from "../components/index.ts";
import { secretVariableNames } from "../components/variables.ts";
import type { Environment } from "../description/environment.ts";
import { hostsOf } from "../description/guests.ts";
import { networkName } from "../names.ts";
import type { Running } from "../runtimes/runtime.ts";
import { mountedPaths, tmpfsOf, volumeName } from "../runtimes/spelling.ts";
import { allSecrets } from "../secrets/names.ts";
import type { Migration } from "../steps.ts";
import { revisionOf } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import { builtImage } from "./build.ts";
import { type PinnedImage, pulledImage } from "./images.ts";
import { sentImage } from "./send.ts";
import type { Services } from "./services.ts";
import { type Site, Stage } from "./stage.ts";
import { creationOf, declareSecretFiles, tenantOf } from "./volumes.ts";

const NO_RELEASE = { healthPass: "", volumePaths: [], isBuilt: false };

/**
 * The app and its workers. In order: migrate, start the new containers beside the old, switch the
 * routes, and only then let Terraform remove the old ones. With no app, only the routes are written.
 */
export class Release extends Stage {
  /** Undefined with `app: false`. The type says otherwise, so that programs which use it still compile. */
  readonly app: Running;
  readonly workers: readonly Running[];
  /** Done once the new release has the traffic. */
  readonly switched: DataResource;

  constructor(scope: Construct, site: Site, services: Services, mayLeaveData: boolean) {
    super(scope, "release", site);
    const { environment } = site;
    const { join, swarm, app: settings } = environment;
    const app = componentsOf(environment).find(({ kind }) => kind.traffic === "routed");
    const {
      replicas,
      others = [],
      forSwitch = NO_RELEASE,
    } = app ? this.#start(app, services, mayLeaveData) : {};
    this.app = replicas?.resource as Running;
    this.workers = others.map(({ resource }) => resource);

    const [edge, workers] = [join ? undefined : services.edge.id, others.flatMap(({ names }) => names)];
    const { names = [], hosts = [] } = replicas ?? {};
    const input = {
      edge,
      workers,
      domains: hostsOf(environment),
      app: names,
      replicas: hosts,
      health: healthTarget(environment),
      routes: edgeRoutes(environment, hosts),
      startTimeoutMs: settings.startTimeout,
      drainTimeoutMs: settings.drainTimeout,
      secrets: allSecrets(environment),
      ...forSwitch,
    };
    const routes = expression("jsonencode(local.step_switch.routes)");
    this.switched = this.step("switch", input, {
      triggersReplace: { routes, edge, edgeNodes: swarm?.edges, workers, join },
      // Replicas come after the servers, and so does all that names them.
      dependsOn: app ? undefined : [services.ready],
    });
  }

  #start(app: Component, services: Services, mayLeaveData: boolean) {
    const { environment, runtime } = this.site;
    const { name, swarm, app: settings } = environment;
    const components = componentsOf(environment);
    const released = components.filter(({ kind }) => kind.lifecycle === "release");
    const task = components.find(({ kind }) => isTask(kind.role));
    const image = this.#image(app.id);
    const secretFiles = settings.secretsAsFiles ? declareSecretFiles(this) : undefined;
    const shared = {
      isBuilt: settings.build !== undefined || settings.send,
      secrets: allSecrets(environment),
    };

    const content = {
      image: image.id,
      migration: task && migrationOf(environment, task, image),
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
    const tenant = tenantOf(environment, image.id, app.workload);
    const files = {
      ...tenant,
      mounted: mountedPaths(app.workload),
      mayLeaveData,
      stopsFirst: settings.stopFirst,
    };
    const when = { triggersReplace: { revision }, dependsOn: [services.ready] };
    const record = {
      plannedAt: expression("plantimestamp()"),
      imageName: settings.image ?? image.name,
      reference: swarm && image.reference,
      secretVariables: secretVariableNames(environment),
      isBackedUp: environment.backups ? (true as const) : undefined,
    };
    const release = this.step("release", { ...content, ...shared, ...files, ...record }, when);

    const start = (component: Component) => runtime.start(this, component, image, release.id);
    const [replicas, others] = [start(app), released.filter(({ id }) => id !== app.id).map(start)];
    const volumePaths = tenant.volumes.map(({ target }) => target);
    const forSwitch = {
      healthPass: healthPass(environment),
      secretsVolume: secretFiles?.volume,
      volumePaths,
    };
    return { replicas, others, forSwitch: { ...forSwitch, isBuilt: shared.isBuilt } };
  }

  #image(id: string): PinnedImage {
    const { build, send, image = "" } = this.site.environment.app;
    if (build) return builtImage(this, build);
    return send ? sentImage(this, image) : pulledImage(this, id, image);
  }
}

function migrationOf(environment: Environment, { workload }: Component, image: PinnedImage): Migration {
  const { entrypoint, command = [], user, capabilities, env, readOnly, memoryMb, cpus } = workload;
  return {
    ...{ image: image.id, entrypoint, command, user, capabilities, env, readOnly, memoryMb, cpus },
    networks: workload.networks.map((network) => networkName(environment, network)),
    mounts: workload.mounts.map((mount) => ({ ...mount, volume: volumeName(environment, mount.volume) })),
    tmpfs: tmpfsOf(workload),
    timeoutMs: environment.app.migrateTimeout,
  };
}
