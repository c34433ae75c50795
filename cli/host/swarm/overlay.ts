/** A closed port, or a kernel that cannot encrypt, gives an overlay that drops every packet and says nothing. */
import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName } from "../../../stacks/names.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { unlessMissing } from "../engine/connect.ts";
import { runTask, type TaskContext } from "../engine/task.ts";
import { addressesOf, isRunning, isUsable, listNodes, listTasks, type Service } from "./api.ts";
import { waitUntilRunning } from "./health.ts";
import type { Member } from "./placement.ts";

const TIMEOUT_MS = 60_000;

/** Starts a listener on every node, on a network of its own, and connects to each from the manager. */
export async function checkOverlay(
  { docker }: Member,
  context: TaskContext,
  encrypted: boolean,
): Promise<void> {
  const nodes = (await listNodes(docker)).filter(isUsable);
  if (nodes.length < 2) return;
  const name = dockerName(context.owner, "overlay-check");
  const Labels = taskLabels(context.owner);
  await cleanUp(docker, name);
  try {
    const Options: Record<string, string> = encrypted ? { encrypted: "true" } : {};
    await docker.createNetwork({
      Name: name,
      Driver: "overlay",
      Internal: true,
      Attachable: true,
      Options,
      Labels,
    });
    const listener = {
      Image: context.toolsImage,
      Command: ["nc", "-ll", "-p", "8000", "-e", "true"],
      User: "65534",
      StopSignal: "SIGKILL",
      Labels,
    };
    await docker.createService({
      Name: name,
      Labels,
      Mode: { Global: {} },
      EndpointSpec: { Mode: "dnsrr" },
      TaskTemplate: { ContainerSpec: listener, Networks: [{ Target: name }] },
    });
    await waitUntilRunning(docker, name, TIMEOUT_MS, { isNew: true });
    const service: Service = await docker.getService(name).inspect();
    const tasks = (await listTasks(docker, [service])).filter(isRunning);
    const script = `for address; do
  (for try in 1 2 3 4 5 6; do nc -w 1 "$address" 8000 </dev/null && exit; sleep 0.5; done; echo "$address") 2>/dev/null &
done; wait`;
    const { output } = await runTask(docker, context, {
      command: ["sh", "-c", script, "check", ...tasks.flatMap(addressesOf)],
      networks: [name],
    });
    const silent = tasks.filter((task) =>
      addressesOf(task).some((each) => output.split("\n").includes(each)),
    );
    const cutOff = nodes.filter(({ ID }) => silent.some(({ NodeID }) => NodeID === ID));
    if (cutOff.length === 0) return;
    const fix = encrypted
      ? " and IP protocol 50 (ESP), and use a kernel with IPsec. Or, if the link between the nodes is private, set swarm: { encrypted: false }"
      : "";
    throw new Failure(
      `An ${encrypted ? "encrypted " : ""}overlay network does not reach ${cutOff.map(({ Status }) => Status.Addr).join(" or ")}. Between the nodes, allow 7946/tcp, 7946/udp, 4789/udp${fix}.`,
    );
  } finally {
    await cleanUp(docker, name);
  }
}

/** A network is in use until its service's tasks have gone. */
async function cleanUp(docker: Docker, name: string): Promise<void> {
  await unlessMissing(docker.getService(name).remove());
  await poll(TIMEOUT_MS, async () => {
    const network = docker.getNetwork(name);
    await network.remove().catch(() => {});
    return (await unlessMissing(network.inspect())) === undefined;
  });
}
