/**
 * Makes every ssh of a deploy share a few logins, since a firewall may allow only six in 30 seconds.
 *
 * ControlMaster alone is not enough. Terraform's provider starts ten at once, and each would log in before
 * there is a master; and sshd allows ten sessions on a login, after which each further one logs in alone.
 * So a config file has ssh run a script first, which seats it at a master that has room.
 */

import { hash } from "node:crypto";
import { writePrivately } from "../checkout/private-file.ts";
import { readScript } from "../scripts.ts";
import { PRIVATE_DIRECTORY } from "../secrets/files.ts";

const MASTERS = 4;
/** One under sshd's MaxSessions, since a session outlasts its ssh by a moment. */
const SEATS = 9;
const IDLE_SECONDS = 60;

const TAKE_SEAT = readScript("stacks/engine/ssh-sharing.sh");

const digest = (value: unknown) => hash("sha256", JSON.stringify(value)).slice(0, 10);

/**
 * Writes the config for `ssh -F`, and returns its path in the project; or nothing, where logins cannot be shared.
 * Only connections with equal `credentials` share one.
 */
export function shareLogins(
  engines: readonly string[],
  credentials: unknown,
  onDisk: (path: string) => string,
): string | undefined {
  const hosts = engines.flatMap((engine) => {
    const name = /^ssh:\/\/(?:[^@/]*@)?(?:\[([\da-f:]+)\]|([\w.-]+))/i.exec(engine)?.slice(1).find(Boolean);
    return name ? [{ name: name.toLowerCase(), key: digest([engine, credentials]) }] : [];
  });
  const script = onDisk(`${PRIVATE_DIRECTORY}/ssh/seat-${digest(TAKE_SEAT)}.sh`);
  // Windows' ssh has no masters, and ssh's config cannot quote every path.
  if (hosts.length === 0 || !process.getuid || /["'\\\n]/.test(script)) return undefined;

  // Not TMPDIR, nor the project: a socket's path may have only 86 characters here, and %C takes 40.
  const folder = `/tmp/firsthop-ssh-${process.getuid()}`;
  const masters = hosts.flatMap(({ name, key }) =>
    Array.from({ length: MASTERS }, (_, index) => [
      `Match originalhost ${name} exec "exec sh '${script.replaceAll("%", "%%")}' ${folder} ${key} ${index + 1} ${SEATS}"`,
      `  ControlPath ${folder}/${key}-${index + 1}-%C.s`,
      "  ControlMaster auto",
      `  ControlPersist ${IDLE_SECONDS}`,
    ]),
  );
  const config = [...masters.flat(), "Match all", "Include ~/.ssh/config /etc/ssh/ssh_config", ""].join("\n");
  const path = `${PRIVATE_DIRECTORY}/ssh/${digest(config)}.conf`;
  writePrivately(script, TAKE_SEAT);
  writePrivately(onDisk(path), config);
  return path;
}
