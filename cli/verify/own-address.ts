import { isIP, isIPv6 } from "node:net";
import type { EngineAddress } from "../../stacks/steps.ts";
import { run } from "../process.ts";

/** This machine's address as the host's sshd sees it: past any NAT, and with no third party asked. */
export async function addressOverSsh({ host, sshOptions }: EngineAddress, like: string): Promise<string[]> {
  const engine = host ?? process.env.DOCKER_HOST;
  if (!engine?.startsWith("ssh://")) return [];
  const { stdout } = await run("ssh", [
    ...sshOptions,
    isIPv6(like) ? "-6" : "-4",
    "-T",
    "--",
    engine,
    "printenv SSH_CLIENT",
  ]);
  return stdout.split(" ", 1).filter((address) => isIP(address));
}
