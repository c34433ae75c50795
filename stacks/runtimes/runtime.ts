/** The seam between one host and a swarm: how a workload becomes a resource. All else is shared. */
import type { Construct, Container, NetworkConfig, Service } from "../cdktf.ts";
import type { Workload } from "../components/workload.ts";
import type { PinnedImage } from "../resources/images.ts";

export type Running = Container | Service;

/** The app, or one kind of worker. */
export interface Process {
  readonly id: string;
  readonly workload: Workload;
  readonly replicas: number;
}

export interface Started {
  readonly resource: Running;
  /** Templates for what the engine calls it. */
  readonly names: readonly string[];
  /** Templates for the name that Traefik reaches each replica by. */
  readonly hosts: readonly string[];
}

export interface Runtime {
  readonly networkSettings: Pick<NetworkConfig, "driver" | "attachable" | "options">;
  /** What it runs for its own sake, from the tools image. */
  readonly helpers: readonly Workload[];
  /** One server under a fixed name, stopped before its successor starts. */
  serve(scope: Construct, workload: Workload, image: PinnedImage): Running;
  /** A release's replicas, under new names, started beside the last release's. */
  start(scope: Construct, process: Process, image: PinnedImage, releaseId: string): Started;
}
