import { Construct, Container, DataResource } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { addressed, expression, literal, local } from "../hcl.ts";
import { pulledImage } from "../images.ts";
import { dockerName, REVISION_VARIABLE } from "../names.ts";
import { allSecrets } from "../secrets/secrets.ts";
import type { StepContext, Steps } from "../steps.ts";
import { edgeWorkload } from "../workloads/edge.ts";
import { postgresWorkload, valkeyWorkload } from "../workloads/stores.ts";
import type { Workload } from "../workloads/workload.ts";
import { containerConfig, SET_BY_ENGINE } from "./container.ts";
import { declareNetworks, type Networks } from "./networks.ts";
import { step, stepBeforeRemoval } from "./step.ts";
import { declareVolumes } from "./volumes.ts";

interface Service {
  readonly workload: Workload;
  readonly imageName: string;
  readonly imageId: string;
  readonly revision: string;
}

/** The edge and the stores: one container each, under a fixed name, removed before it is replaced. */
export class Services extends Construct {
  readonly networks: Networks;
  readonly edge: Container;
  readonly valkey: Container;
  readonly postgres?: Container;
  /** Done once all are healthy. A release depends on this, never on the containers. */
  readonly ready: DataResource;
  readonly #environment: Environment;
  readonly #context: StepContext;

  constructor(scope: Construct, environment: Environment, context: StepContext) {
    super(scope, "services");
    this.#environment = environment;
    this.#context = context;
    const { edge, valkey, postgres } = environment;
    const services = [
      this.#describe(edgeWorkload(environment), edge.image),
      this.#describe(valkeyWorkload(valkey), valkey.image),
      ...(typeof postgres === "object" ? [this.#describe(postgresWorkload(postgres), postgres.image)] : []),
    ];

    const prepare = this.#prepare(services);
    this.networks = declareNetworks(this, environment, prepare);
    const containers = services.map((service) => this.#run(service));
    [this.edge, this.valkey, this.postgres] = containers as [Container, Container, Container?];
    this.ready = this.#waitFor(services, prepare);
  }

  #describe(workload: Workload, imageName: string): Service {
    const imageId = pulledImage(this, workload.role, imageName);
    const spec = local(this, `spec_${workload.role}`, { ...workload, imageId, name: this.#environment.name });
    return { workload, imageName, imageId, revision: expression(`sha256(jsonencode(${spec}))`) };
  }

  #prepare(services: readonly Service[]): DataResource {
    const { tls, toolsImage } = this.#environment;
    const acme =
      tls && tls.certificate === "acme"
        ? { authority: tls.serverAuthority && literal(tls.serverAuthority) }
        : undefined;
    return addressed(
      new DataResource(this, "prepare", {
        triggersReplace: {
          services: services.map(({ revision }) => revision),
          volumes: declareVolumes(this, this.#environment),
          tools: pulledImage(this, "tools", toolsImage),
          acme,
        },
        provisioners: [step(this, "prepare", this.#context, { ...this.#needs([]), acme })],
      }),
    );
  }

  #run({ workload, imageName, imageId, revision }: Service): Container {
    const env = { ...workload.env, [REVISION_VARIABLE]: revision };
    const container = addressed(
      new Container(this, workload.role, {
        ...containerConfig(this.#environment, { ...workload, env }),
        name: dockerName(this.#environment, workload.role),
        image: imageId,
        // Engines list IPv4 and IPv6 ports in different orders. A real change to them changes the revision.
        lifecycle: { ignoreChanges: ["ports", ...SET_BY_ENGINE] },
      }),
    );
    // Terraform removes the old container before it pulls the new image. This goes first, and can refuse.
    const needs = this.#needs([imageName]);
    addressed(
      new DataResource(this, `${workload.role}_preflight`, {
        triggersReplace: { container: container.id },
        provisioners: [
          stepBeforeRemoval(this, this.#context, { ...needs, ipv6: needs.ipv6 && workload.role === "edge" }),
        ],
      }),
    );
    return container;
  }

  #needs(images: readonly string[]): Steps["preflight"] {
    const { address, ipv6, registries, toolsImage } = this.#environment;
    // A step before removal may not read secrets, so it cannot pull from a private registry.
    const isOpen = (image: string) =>
      !registries.some((registry) => image.startsWith(`${registry.address}/`));
    return { images: [...images, toolsImage].filter(isOpen), ipv6, isPublic: !address.startsWith("127.") };
  }

  #waitFor(services: readonly Service[], prepare: DataResource): DataResource {
    const input = {
      services: services.map(({ workload, revision }) => ({
        name: dockerName(this.#environment, workload.role),
        revision,
        timeoutMs: workload.startTimeoutMs,
      })),
      secrets: allSecrets(this.#environment),
    };
    return addressed(
      new DataResource(this, "services", {
        triggersReplace: { prepare: prepare.id },
        dependsOn: Object.values(this.networks),
        provisioners: [step(this, "services", this.#context, input)],
      }),
    );
  }
}
