import { Construct, DataResource } from "../cdktf.ts";
import { edgeWorkload } from "../components/edge.ts";
import { postgresWorkload, valkeyWorkload } from "../components/stores.ts";
import type { Workload } from "../components/workload.ts";
import type { Environment } from "../description/environment.ts";
import { isKnownPublic, registryFor } from "../description/images.ts";
import { dockerName, REVISION_VARIABLE, type Role } from "../names.ts";
import type { Running, Runtime } from "../runtimes/runtime.ts";
import { allSecrets } from "../secrets/names.ts";
import type { StepContext, Steps } from "../steps.ts";
import { addressed, local } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
import { type PinnedImage, pulledImage } from "./images.ts";
import { guardNetworks } from "./network-guard.ts";
import { declareNetworks, type Networks } from "./networks.ts";
import { step, stepBeforeRemoval } from "./step.ts";
import { declareVolumes } from "./volumes.ts";

interface Service {
  readonly workload: Workload;
  readonly imageName: string;
  readonly image: PinnedImage;
  readonly revision: string;
}

/** The edge and the stores: each under a fixed name, and stopped before it is replaced. */
export class Services extends Construct {
  readonly networks: Networks;
  readonly edge: Running;
  readonly valkey?: Running;
  readonly postgres?: Running;
  /** Done once all are healthy. A release depends on this, never on the servers. */
  readonly ready: DataResource;
  readonly #environment: Environment;
  readonly #context: StepContext;
  readonly #runtime: Runtime;

  constructor(scope: Construct, environment: Environment, context: StepContext, runtime: Runtime) {
    super(scope, "services");
    this.#environment = environment;
    this.#context = context;
    this.#runtime = runtime;
    const { edge, valkey, postgres, toolsImage } = environment;
    const tools = pulledImage(this, "tools", toolsImage);
    const services = [
      this.#describe(edgeWorkload(environment), edge.image),
      ...(typeof valkey === "object" ? [this.#describe(valkeyWorkload(valkey), valkey.image)] : []),
      ...(typeof postgres === "object" ? [this.#describe(postgresWorkload(postgres), postgres.image)] : []),
      ...runtime.helpers.map((helper) => this.#describe(helper, toolsImage, tools)),
    ];

    const prepare = this.#prepare(services, tools);
    this.networks = declareNetworks(this, environment, runtime, prepare);
    const running = new Map(services.map((service) => [service.workload.role, this.#run(service)]));
    const guards = services.map((service) => this.#guard(service, running));
    guardNetworks(this, context, this.networks, guards);
    this.edge = running.get("edge") as Running;
    this.valkey = running.get("valkey");
    this.postgres = running.get("postgres");
    this.ready = this.#waitFor(services, prepare);
  }

  #describe(
    workload: Workload,
    imageName: string,
    image = pulledImage(this, workload.role, imageName),
  ): Service {
    const { name, swarm } = this.#environment;
    const spec = local(this, `spec_${workload.role}`, {
      ...workload,
      imageId: image.id,
      name,
      encrypted: swarm?.encrypted,
    });
    return { workload, imageName, image, revision: expression(`sha256(jsonencode(${spec}))`) };
  }

  #prepare(services: readonly Service[], tools: PinnedImage): DataResource {
    const { tls, swarm } = this.#environment;
    const acme =
      tls && tls.certificate === "acme"
        ? { authority: tls.serverAuthority && literal(tls.serverAuthority) }
        : undefined;
    return addressed(
      new DataResource(this, "prepare", {
        triggersReplace: {
          services: services.map(({ revision }) => revision),
          volumes: declareVolumes(this, this.#environment),
          tools: tools.id,
          edges: swarm?.edges,
          acme,
        },
        provisioners: [step(this, "prepare", this.#context, { ...this.#needs([], true), acme })],
      }),
    );
  }

  #run({ workload, image, revision }: Service): Running {
    const env = { ...workload.env, [REVISION_VARIABLE]: revision };
    return this.#runtime.serve(this, { ...workload, env }, image);
  }

  /** Terraform removes the old container before it pulls the new image. This goes first, and can refuse. */
  #guard({ workload: { role }, imageName }: Service, running: ReadonlyMap<Role, Running>): DataResource {
    const triesNetwork = role === "edge";
    return addressed(
      new DataResource(this, `${role}_preflight`, {
        triggersReplace: { container: running.get(role)?.id },
        // Removal goes against dependencies, so the stores too wait for the network to be tried.
        dependsOn: triesNetwork ? [...running.values()] : undefined,
        provisioners: [
          stepBeforeRemoval(this, "preflight", this.#context, this.#needs([imageName], triesNetwork)),
        ],
      }),
    );
  }

  #needs(images: readonly string[], triesNetwork: boolean): Steps["preflight"] {
    const { address, ipv6, registries, toolsImage } = this.#environment;
    // A step before removal may not read secrets, so it cannot pull from a private registry.
    const isOpen = (image: string) => isKnownPublic(image) || !registryFor(registries, image);
    return {
      images: [...images, toolsImage].filter(isOpen),
      triesNetwork,
      ipv6,
      isPublic: !address.startsWith("127."),
    };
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
