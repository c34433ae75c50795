/** Real deployments as JSON, for judgements that need no engine. test/cli/recorded/record.ts makes them. */
import { readFileSync } from "node:fs";
import { readDeployed } from "../../cli/project/terraform/deployed.ts";
import { judgeDrift } from "../../cli/review/drift/judge.ts";
import { containersOf } from "../../cli/review/drift/live.ts";
import { repairSteps } from "../../cli/review/drift/repair-steps.ts";
import { REPO } from "./run.ts";

/** A fresh copy of the recording of "host" or "swarm", for a test to change. */
export class Recording {
  constructor(runtime) {
    const lines = readFileSync(`${REPO}/test/cli/recorded/${runtime}.jsonl`, "utf8").trim().split("\n");
    [this.state, this.live, this.observed] = lines.map((line) => JSON.parse(line));
    for (const key of ["containers", "services", "images"])
      this.live[key] = new Map(Object.entries(this.live[key]));
    this.type = runtime === "swarm" ? "docker_service" : "docker_container";
    this.name = `firsthop-${runtime}`;
  }

  instance(name, type = this.type) {
    return this.state.resources.find((each) => each.type === type && each.name === name).instances[0];
  }

  /** A component's container, on either runtime. */
  container(id) {
    return containersOf(this.live, this.instance(id).attributes.id)[0];
  }

  service(id) {
    return this.live.services.get(this.instance(id).attributes.id);
  }

  network(key) {
    return this.live.networks.find(({ Id }) => Id === this.instance(key, "docker_network").attributes.id);
  }

  loseVolume(key) {
    this.live.volumes = this.live.volumes.filter((name) => name !== `${this.name}-${key}`);
  }

  labels(role) {
    return { "firsthop.name": this.name, "firsthop.role": role };
  }

  /** Adds a container that the state does not know. */
  addContainer(name, { network, ...changes } = {}) {
    this.live.others.push({
      ...{
        Id: `${name}-id`,
        Names: [`/${name}`],
        Image: "busybox",
        State: "running",
        Labels: {},
        Mounts: [],
      },
      HostConfig: { NetworkMode: "default" },
      NetworkSettings: { Networks: network ? { [this.network(network).Name]: {} } : {} },
      ...changes,
    });
  }

  addService(Name, { network, Labels = {}, Mounts } = {}) {
    const Networks = network && [{ Target: this.network(network).Id }];
    this.live.otherServices.push({
      Spec: { Name, Labels, TaskTemplate: { Networks, ContainerSpec: { Mounts } } },
    });
  }

  /** Edits the description in the state. */
  describe(edit) {
    const record = this.instance("description", "terraform_data").attributes.input.value;
    const environment = JSON.parse(record.environment);
    edit(environment);
    record.environment = JSON.stringify(environment);
  }

  get deployed() {
    return readDeployed(this.state);
  }

  get drift() {
    return judgeDrift(this.deployed, this.live);
  }

  /** Each as "kind: what: expected → actual". */
  get findings() {
    return this.drift.map(({ kind, what, expected, actual }) => `${kind}: ${what}: ${expected} → ${actual}`);
  }

  get steps() {
    return [...repairSteps(this)];
  }
}
