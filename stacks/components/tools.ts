import type { Kind, Workload } from "./component.ts";

const TOOLS: Workload = {
  role: "tools",
  user: "65534:65534",
  command: ["/bin/busybox", "sleep", "2000000000"],
  env: {},
  networks: ["metrics"],
  mounts: [{ volume: "tools", target: "/bin", readOnly: true }],
  readOnly: true,
  memoryMb: 32,
  healthCommand: ["/bin/busybox", "true"],
  startTimeoutMs: 60_000,
  stopSignal: "SIGKILL",
  stopTimeoutMs: 30_000,
  init: false,
};

/** Docker fills an empty volume from the image, so this puts busybox on each node for the app's health check. */
export const toolsKind: Kind = {
  role: "tools",
  lifecycle: "server",
  title: "`tools`",
  onEveryNode: true,
  isHelper: true,
  describe: ({ swarm, toolsImage }) => (swarm ? [{ image: toolsImage, workload: TOOLS }] : []),
};
