/** The seam between one host and a swarm: how a component becomes a resource. All else is shared. */
import type { Construct, Container, NetworkConfig, Service } from "../cdktf.ts";
import type { Component } from "../components/component.ts";
import type { PinnedImage } from "../resources/images.ts";

export type Running = Container | Service;

export interface Started {
  readonly resource: Running;
  /** Templates for what the engine calls it. */
  readonly names: readonly string[];
  /** Templates for the name that Traefik reaches each replica by. */
  readonly hosts: readonly string[];
}

export interface Runtime {
  readonly networkSettings: Pick<NetworkConfig, "driver" | "attachable" | "options">;
  /** One server under a fixed name, stopped before its successor starts. */
  serve(scope: Construct, server: Component, image: PinnedImage): Running;
  /** A release's replicas, under new names, started beside the last release's. */
  start(scope: Construct, component: Component, image: PinnedImage, releaseId: string): Started;
}
