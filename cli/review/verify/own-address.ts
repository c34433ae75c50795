import { isIP, isIPv6 } from "node:net";
import { type Engine, hostOf } from "../../../stacks/engine/address.ts";
import { run } from "../../system/process.ts";

/** This machine's address as the host's sshd sees it: past any NAT, and with no third party asked. */
export async function addressOverSsh(address: Engine, like: string): Promise<string[]> {
  const engine = hostOf(address);
  if (!engine.startsWith("ssh://")) return [];
  const { stdout } = await run("ssh", [
    ...address.sshOptions,
    // A shared login may be over the other IP version.
    ...["-S", "none"],
    isIPv6(like) ? "-6" : "-4",
    "-T",
    "--",
    engine.replace(/(?<=^ssh:\/\/[^/]*)\/.*/, ""),
    "printenv SSH_CLIENT",
  ]);
  return stdout.split(" ", 1).filter((address) => isIP(address));
}
