import Docker from "dockerode";
import { SERVICE_LABEL } from "./api.ts";

/** The manager, as if the containers of the other nodes were its own. Commands need know no more. */
export class Cluster extends Docker {
  readonly #engines: readonly Docker[];
  readonly #homes = new Map<string, Docker>();

  constructor(manager: Docker, engines: readonly Docker[]) {
    super({ modem: manager.modem } as Docker.DockerOptions);
    this.#engines = engines;
  }

  override async listContainers(options?: unknown): Promise<Docker.ContainerInfo[]> {
    const lists = this.#engines.map(async (engine) => {
      const containers = await engine.listContainers(options as Docker.ContainerListOptions);
      for (const { Id } of containers) this.#homes.set(Id, engine);
      return containers;
    });
    return (await Promise.all(lists)).flat().filter((container) => !isFinishedTask(container));
  }

  override getContainer(id: string): Docker.Container {
    return this.#homes.get(id)?.getContainer(id) ?? super.getContainer(id);
  }
}

/** Swarm never restarts a container. It makes another, and keeps the last few. */
function isFinishedTask({ Labels, State }: Docker.ContainerInfo): boolean {
  return SERVICE_LABEL in Labels && State !== "running" && State !== "paused";
}
