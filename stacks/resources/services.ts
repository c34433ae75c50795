import { pausedOwners } from "../backups/agent.ts";
import { pipesVolume } from "../backups/pause.ts";
import { type Construct, DataResource } from "../cdktf.ts";
import { hasAgent } from "../components/agent.ts";
import { needsTools } from "../components/app.ts";
import type { Component } from "../components/component.ts";
import { acmeOf, edgeKind } from "../components/edge.ts";
import { componentsOf, fileVolumesOf, portsOf } from "../components/index.ts";
import { smallNetworksOf } from "../components/networks.ts";
import { edgeCapabilitiesOf } from "../components/site.ts";
import { toolsKind } from "../components/tools.ts";
import { dockerName, REVISION_VARIABLE } from "../names.ts";
import type { Running } from "../runtimes/runtime.ts";
import { hostHealthIntervalMs, mountedPaths } from "../runtimes/spelling.ts";
import { allSecrets, passwordsOf } from "../secrets/names.ts";
import type { Database, Incoming, Steps } from "../steps.ts";
import { revisionOf } from "../terraform/elements.ts";
import { literal } from "../terraform/templates.ts";
import { onceAdmitted } from "./admission.ts";
import { pulledImage } from "./images.ts";
import { guardNetworks } from "./network-guard.ts";
import { declareNetworks, type Networks } from "./networks.ts";
import { beforeRemoval, type Site, Stage } from "./stage.ts";
import { declareVolumes, volumeUserOf } from "./volumes.ts";

/** The edge, the stores and the accessories: each under a fixed name, and stopped before it is replaced. */
export class Services extends Stage {
  readonly networks: Networks;
  /** Undefined for a guest. */
  readonly edge: Running | undefined;
  readonly valkey?: Running;
  readonly postgres?: Running;
  /** By name. */
  readonly accessories: Readonly<Record<string, Running>>;
  /** Runs whenever a server changes, and so do `ready` and the switch. */
  readonly prepared: DataResource;
  /** Done once all are healthy. A release depends on this, never on the servers. */
  readonly ready: DataResource;
  /** The steps that watch over the servers and networks. A destroy removes none of them if its first step refuses. */
  readonly guards: readonly DataResource[];

  constructor(scope: Construct, site: Site) {
    super(scope, "services", site);
    const { environment, runtime } = site;
    const { name, swarm, toolsImage } = environment;
    const tools = pulledImage(this, toolsKind.role, toolsImage);
    const servers = componentsOf(environment).flatMap((server) => {
      if (server.kind.lifecycle !== "server") return [];
      const pinned = server.kind.isHelper ? tools : pulledImage(this, server.id, server.image as string);
      // The engine cannot change a container's health check, so a new default must replace the container too.
      const healthIntervalMs = swarm ? undefined : hostHealthIntervalMs(server.workload);
      const spec = {
        ...server.workload,
        healthIntervalMs,
        imageId: pinned.id,
        name,
        encrypted: swarm?.encrypted,
      };
      return [{ ...server, pinned, revision: revisionOf(this, server.id, spec) }];
    });

    const tls = environment.join ? undefined : acmeOf(environment);
    const acme = tls && { authority: tls.serverAuthority && literal(tls.serverAuthority) };
    const [services, volumes] = [servers.map(({ revision }) => revision), declareVolumes(this)];
    const networks = smallNetworksOf(environment);
    const programs = servers.flatMap((server) =>
      (server.programs ?? []).map(({ from, image, names }) => {
        const source = image ? pulledImage(this, from, image) : servers.find(({ id }) => id === from)?.pinned;
        return { image: source?.id as string, names };
      }),
    );
    const pipes = pausedOwners(environment).map((owner) => pipesVolume(owner.name));
    const agent = hasAgent(environment) ? { programs, pipes } : undefined;
    const passwords = passwordsOf(environment);
    const triggersReplace = {
      passwords: revisionOf(this, "passwords", { passwords, name }),
      agent,
      services,
      volumes,
      networks,
      tools: tools.id,
      edges: swarm?.edges,
      acme,
    };
    const foreign = servers
      .filter(({ kind }) => kind.isForeign)
      .map(({ name, pinned, workload }) => ({
        ...volumeUserOf(environment, pinned.id, workload),
        name: dockerName(environment, name),
      }));
    const database = servers.find((server) => server.database)?.database;
    const stores = servers.filter(({ kind }) => kind.data).map(({ kind }) => kind.role);
    // All else comes after it, and so is destroyed before it.
    const history = onceAdmitted(
      new DataResource(this, "history", { provisioners: beforeRemoval(this, "forget", {}) }),
    );
    const prepare = this.step(
      "prepare",
      {
        ...this.#needs([], true),
        acme,
        foreign,
        database,
        networks,
        stores,
        passwords,
        agent,
        needsTools: needsTools(environment),
      },
      { triggersReplace, dependsOn: [history] },
    );
    this.prepared = prepare;
    this.networks = declareNetworks(this, prepare);

    const running: Record<string, Running> = {};
    for (const { pinned, revision, workload, ...server } of servers) {
      const env = { ...workload.env, [REVISION_VARIABLE]: revision };
      running[server.id] = runtime.serve(this, { ...server, workload: { ...workload, env } }, pinned);
    }
    this.edge = running.edge;
    this.valkey = running.valkey;
    this.postgres = running.postgres;
    this.accessories = Object.fromEntries(
      servers.flatMap(({ id, kind, workload }) => (kind.isForeign ? [[workload.alias, running[id]]] : [])),
    );
    // The edge's guard stays for a guest, as it would otherwise go with its block and never run.
    const guarded = environment.join ? [{ id: edgeKind.role, kind: edgeKind }, ...servers] : servers;
    const guards = [...guarded.map((server) => this.#guard(server, running, database)), this.#membership()];
    const leaving = this.#dismissal(foreign.map(({ name }) => name));
    const edge = edgeCapabilitiesOf(environment) && this.edge?.id;
    this.guards = [
      ...guards,
      guardNetworks(this, this.networks, [...guards, leaving]),
      ...(edge ? [this.step("rejoin", {}, { triggersReplace: { edge } })] : []),
    ];

    const awaited = servers.map(({ name, workload, revision }) => {
      return {
        name: dockerName(environment, name),
        role: workload.role,
        revision,
        timeoutMs: workload.startTimeoutMs,
      };
    });
    // Here, and not in the server's revision, so that a new one restarts nothing.
    const extensions = database?.extensions.toSorted().join() || undefined;
    const when = {
      triggersReplace: { prepare: prepare.id, extensions },
      dependsOn: Object.values(this.networks),
      // Replicas pass this on to all that they depend on. Without it, removing the last of them is a cycle.
      lifecycle: environment.app ? undefined : { createBeforeDestroy: true },
    };
    const { allowDataLoss, backups } = environment;
    const keepsData =
      database || fileVolumesOf(environment).length > 0
        ? { hasRepository: Boolean(backups?.repository), mayLoseIt: allowDataLoss === true }
        : undefined;
    this.ready = this.step(
      "services",
      { services: awaited, database, keepsData, passwords, secrets: allSecrets(environment) },
      when,
    );
  }

  /** Terraform removes the old container before it pulls the new image. This goes first, and can refuse. */
  #guard(
    { id, kind, image }: Pick<Component, "id" | "kind" | "image">,
    running: Readonly<Record<string, Running>>,
    database?: Database,
  ): DataResource {
    const triesNetwork = kind.traffic === "first-hop";
    const input = {
      ...this.#needs(image ? [image] : [], triesNetwork),
      successor: triesNetwork ? { capabilities: edgeCapabilitiesOf(this.site.environment) } : undefined,
      database,
    };
    return new DataResource(this, `${id}_preflight`, {
      count: running[id] ? undefined : 0,
      triggersReplace: { container: running[id]?.id },
      // Removal goes against dependencies, so the stores too wait for the network to be tried.
      dependsOn: triesNetwork ? Object.values(running) : undefined,
      provisioners: beforeRemoval(this, "preflight", input),
    });
  }

  /** The engine does not remove a network that another's edge is on. This block too is there for all. */
  #membership(): DataResource {
    const { environment } = this.site;
    return new DataResource(this, "membership", {
      count: environment.join ? 1 : 0,
      triggersReplace: { name: environment.name, network: this.networks.app?.id },
      provisioners: beforeRemoval(this, "leave", {}),
    });
  }

  /** An accessory's own guard goes with it, so this block is there even with none. */
  #dismissal(names: readonly string[]): DataResource {
    const input = { staying: this.site.environment.swarm ? names : [] };
    return new DataResource(this, "dismissal", {
      count: input.staying.length > 0 ? 1 : 0,
      triggersReplace: { services: Object.values(this.accessories).map(({ id }) => id) },
      provisioners: beforeRemoval(this, "dismiss", input),
    });
  }

  #needs(wanted: readonly string[], triesNetwork: boolean): Steps["preflight"] {
    const { environment } = this.site;
    const { address, app, ipv6, toolsImage } = environment;
    const images = [...wanted, toolsImage];
    const pulled = [
      toolsImage,
      ...componentsOf(environment).flatMap(({ image, programs = [] }) => [
        image,
        ...programs.map((each) => each.image),
      ]),
      !app?.send && app?.image,
    ];
    const incoming = [...new Set(pulled)].flatMap((image): Incoming[] => (image ? [{ image }] : []));
    if (app?.send && app.image) incoming.push({ image: app.image, isSent: true });
    const published = environment.swarm ? undefined : { address, ports: portsOf(environment) };
    const accessories = componentsOf(environment)
      .filter(({ kind }) => kind.isForeign)
      .map(({ setting, image = "", workload }) => ({ setting, image, mounted: mountedPaths(workload) }));
    return {
      accessories,
      images,
      incoming,
      triesNetwork,
      ipv6,
      published,
      isPublic: !address.startsWith("127."),
    };
  }
}
