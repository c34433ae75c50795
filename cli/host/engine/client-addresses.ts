/** Finds engines that would show Traefik one address for every client. */

import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName, privateIpv6Subnet } from "../../../stacks/names.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { unlessMissing } from "./connect.ts";
import { removeContainer } from "./containers.ts";
import { trialSubnet } from "./pools.ts";
import { runTask, startTask, type TaskContext } from "./task.ts";

export const IPV6_HIDDEN = `This engine hides IPv6 clients' addresses, so they would all share one budget. Use Docker 27 or later, or put "experimental": true and "ip6tables": true in daemon.json and restart Docker. Or set ipv6: false.`;

/** A warning with its fix, for kinds of engine known to replace clients' addresses. */
export async function addressWarning(docker: Docker): Promise<string | undefined> {
  const info: { OperatingSystem?: string; SecurityOptions?: string[] } = await docker.info();
  const effect = "so all clients would share one budget";
  if (info.OperatingSystem?.includes("Docker Desktop")) {
    return `Docker Desktop hides clients' addresses, ${effect}. Serve real users from a Linux host.`;
  }
  if (info.SecurityOptions?.includes("name=rootless")) {
    return `Rootless Docker's default port driver hides clients' addresses, ${effect}. Set DOCKERD_ROOTLESS_ROOTLESSKIT_PORT_DRIVER=slirp4netns, or run Docker as root.`;
  }
  return undefined;
}

/**
 * The engine does not report its ip6tables setting, so this publishes a port and connects to it. If the
 * host itself accepted the connection, Docker's proxy is in between, and clients appear as the gateway.
 */
export async function keepsIpv6Addresses(docker: Docker, context: TaskContext): Promise<boolean> {
  const name = dockerName(context.owner, "ipv6-check");
  const subnet = privateIpv6Subnet(name);
  const gateway = subnet.replace("::/64", "::1");
  const cleanUp = async () => {
    await removeContainer(docker.getContainer(name));
    await unlessMissing(docker.getNetwork(name).remove());
  };
  await cleanUp();
  try {
    const ipv4 = await trialSubnet(docker, context.owner);
    await docker.createNetwork({
      Name: name,
      EnableIPv6: true,
      IPAM: {
        Driver: "default",
        Config: [...(ipv4 ? [{ Subnet: ipv4 }] : []), { Subnet: subnet, Gateway: gateway }],
      },
      Labels: taskLabels(context.owner),
    });
    const listener = await startTask(docker, context, {
      name: "ipv6-check",
      command: ["nc", "-ll", "-p", "8000", "-e", "sh", "-c", "echo reached; sleep 2"],
      networks: [name],
      publish: { ip: "::", port: 8000 },
    });
    const port = (await listener.inspect()).NetworkSettings.Ports["8000/tcp"]?.[0]?.HostPort ?? "";
    const script = readScript("cli/host/engine/probe-published-port.sh");
    const { output } = await runTask(docker, context, {
      command: ["sh", "-c", script, "probe", gateway, port],
      networks: ["host"],
    });
    return output === "reached";
  } finally {
    await cleanUp();
  }
}
