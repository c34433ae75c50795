import { Construct, DataResource } from "../cdktf.ts";
import type { Component } from "../components/component.ts";
import { acmeOf } from "../components/edge.ts";
import { componentsOf } from "../components/index.ts";
import { toolsKind } from "../components/tools.ts";
import type { Environment } from "../description/environment.ts";
import { isKnownPublic, registryFor } from "../description/images.ts";
import { dockerName, REVISION_VARIABLE } from "../names.ts";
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

interface Service extends Component {
  readonly pinned: PinnedImage;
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
    const tools = pulledImage(this, toolsKind.role, environment.toolsImage);
    const services = componentsOf(environment)
      .filter(({ kind }) => kind.lifecycle === "server")
      .map((server) =>
        this.#pin(
          server,
          server.kind.isHelper ? tools : pulledImage(this, server.id, server.image as string),
        ),
      );

    const prepare = this.#prepare(services, tools);
    this.networks = declareNetworks(this, environment, runtime, prepare);
    const running = Object.fromEntries(services.map((service) => [service.id, this.#run(service)]));
    const guards = services.map((service) => this.#guard(service, running));
    guardNetworks(this, context, this.networks, guards);
    this.edge = running.edge as Running;
    this.valkey = running.valkey;
    this.postgres = running.postgres;
    this.ready = this.#waitFor(services, prepare);
  }

  #pin(server: Component, pinned: PinnedImage): Service {
    const { name, swarm } = this.#environment;
    const spec = { ...server.workload, imageId: pinned.id, name, encrypted: swarm?.encrypted };
    return {
      ...server,
      pinned,
      revision: expression(`sha256(jsonencode(${local(this, `spec_${server.id}`, spec)}))`),
    };
  }

  #prepare(services: readonly Service[], tools: PinnedImage): DataResource {
    const tls = acmeOf(this.#environment);
    const acme = tls && { authority: tls.serverAuthority && literal(tls.serverAuthority) };
    return addressed(
      new DataResource(this, "prepare", {
        triggersReplace: {
          services: services.map(({ revision }) => revision),
          volumes: declareVolumes(this, this.#environment),
          tools: tools.id,
          edges: this.#environment.swarm?.edges,
          acme,
        },
        provisioners: [step(this, "prepare", this.#context, { ...this.#needs([], true), acme })],
      }),
    );
  }

  #run({ pinned, revision, ...server }: Service): Running {
    const env = { ...server.workload.env, [REVISION_VARIABLE]: revision };
    return this.#runtime.serve(this, { ...server, workload: { ...server.workload, env } }, pinned);
  }

  /** Terraform removes the old container before it pulls the new image. This goes first, and can refuse. */
  #guard({ id, kind, image }: Service, running: Readonly<Record<string, Running>>): DataResource {
    const triesNetwork = kind.traffic === "first-hop";
    return addressed(
      new DataResource(this, `${id}_preflight`, {
        triggersReplace: { container: running[id]?.id },
        // Removal goes against dependencies, so the stores too wait for the network to be tried.
        dependsOn: triesNetwork ? Object.values(running) : undefined,
        provisioners: [
          stepBeforeRemoval(this, "preflight", this.#context, this.#needs([image as string], triesNetwork)),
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
      services: services.map(({ name, workload, revision }) => ({
        name: dockerName(this.#environment, name),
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
