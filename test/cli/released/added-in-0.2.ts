/** The rest of program.ts, for the exports that 0.2.0 added. It is compiled and never run. Only add to it. */
import { createServer } from "node:http";
import { firsthop, type PluginOptions } from "firsthop/better-auth";
import type { Budget, Hold, SignInResult, Slot, Taken } from "firsthop/middleware";
import { limitServer, nextLimiter } from "firsthop/next";
import { limitUpgrades } from "firsthop/node";
import type {
  AccessoryDescription,
  AppDescription,
  BackupDescription,
  BuildDescription,
  DnsDescription,
  EdgeDescription,
  FloodDescription,
  KeepDescription,
  MetricsDescription,
  PortsDescription,
  PostgresDescription,
  PreviewDescription,
  ReferenceDescription,
  RegistryDescription,
  ScheduleDescription,
  SshDescription,
  SwarmDescription,
  TlsDescription,
  ValkeyDescription,
  WaiverDescription,
  WorkerDescription,
} from "firsthop/stacks";
import type * as ReleasedAuth from "released/better-auth";
import type * as Released from "released/middleware";
import type * as ReleasedStacks from "released/stacks";

/** Whatever a user could write then, they can write now. */
declare const written: {
  plugin: ReleasedAuth.PluginOptions;
  budget: Released.Budget;
  signIn: Released.SignInResult;
  accessory: ReleasedStacks.AccessoryDescription;
  app: ReleasedStacks.AppDescription;
  backup: ReleasedStacks.BackupDescription;
  build: ReleasedStacks.BuildDescription;
  dns: ReleasedStacks.DnsDescription;
  edge: ReleasedStacks.EdgeDescription;
  flood: ReleasedStacks.FloodDescription;
  keep: ReleasedStacks.KeepDescription;
  metrics: ReleasedStacks.MetricsDescription;
  ports: ReleasedStacks.PortsDescription;
  postgres: ReleasedStacks.PostgresDescription;
  preview: ReleasedStacks.PreviewDescription;
  reference: ReleasedStacks.ReferenceDescription;
  registry: ReleasedStacks.RegistryDescription;
  schedule: ReleasedStacks.ScheduleDescription;
  ssh: ReleasedStacks.SshDescription;
  swarm: ReleasedStacks.SwarmDescription;
  tls: ReleasedStacks.TlsDescription;
  valkey: ReleasedStacks.ValkeyDescription;
  waiver: ReleasedStacks.WaiverDescription;
  worker: ReleasedStacks.WorkerDescription;
};
written satisfies {
  plugin: PluginOptions;
  budget: Budget;
  signIn: SignInResult;
  accessory: AccessoryDescription;
  app: AppDescription;
  backup: BackupDescription;
  build: BuildDescription;
  dns: DnsDescription;
  edge: EdgeDescription;
  flood: FloodDescription;
  keep: KeepDescription;
  metrics: MetricsDescription;
  ports: PortsDescription;
  postgres: PostgresDescription;
  preview: PreviewDescription;
  reference: ReferenceDescription;
  registry: RegistryDescription;
  schedule: ScheduleDescription;
  ssh: SshDescription;
  swarm: SwarmDescription;
  tls: TlsDescription;
  valkey: ValkeyDescription;
  waiver: WaiverDescription;
  worker: WorkerDescription;
};

/** Whatever a user could read then, they can read now. A class with private fields matches only itself. */
type Public<Class> = Pick<Class, keyof Class>;
declare const results: { taken: Taken; hold: Hold; slot: Slot };
results satisfies {
  taken: Public<Released.Taken>;
  hold: Public<Released.Hold>;
  slot: Public<Released.Slot>;
};

const limiter = nextLimiter({ timeout: "50ms" });
limiter satisfies {
  reserve(...args: Parameters<Released.Limiter["reserve"]>): Promise<Public<Released.Hold>>;
  acquire(...args: Parameters<Released.Limiter["acquire"]>): Promise<Public<Released.Slot>>;
};
limitServer(limiter);
limitUpgrades(createServer(), limiter);
firsthop(limiter, written.plugin);
