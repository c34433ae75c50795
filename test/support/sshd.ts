import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { isOpen } from "./http.ts";
import { HOST } from "./lab.ts";
import { must, REPO, start } from "./run.ts";

/** A real sshd in the engine's namespace. `settings` go into a description, in place of DOCKER_HOST. */
export async function startSshd(port) {
  const folder = mkdtempSync(join(tmpdir(), "firsthop ssh-"));
  const file = (name) => join(folder, name);
  for (const key of ["host", "user"])
    await must("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file(key)]);
  writeFileSync(file("known_hosts"), `[${HOST}]:${port} ${readFileSync(file("host.pub"))}`);
  writeFileSync(file("passwd"), "root:*:0:0::/:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n");
  writeFileSync(
    file("config"),
    `ListenAddress ${HOST}:${port}
HostKey "${file("host")}"
AuthorizedKeysFile "${file("user.pub")}"
PidFile none
StrictModes no
PasswordAuthentication no
SetEnv DOCKER_HOST=${process.env.DOCKER_HOST} "PATH=${process.env.PATH}"
`,
  );
  mkdirSync("/run/sshd", { recursive: true });
  // Its own view of the accounts, so that the machine needs no sshd user.
  const script = 'mount --bind "$0" /etc/passwd && exec "$(command -v sshd)" -D -e -f "$1"';
  const { child, done, output } = start(`${REPO}/lab/host`, [
    "inside",
    "1",
    "unshare",
    "--mount",
    "sh",
    "-c",
    script,
    file("passwd"),
    file("config"),
  ]);
  await vi.waitFor(async () => expect(await isOpen(HOST, port)).toBe(true), 20_000);
  /** Ends the logins, which are shared and so outlast the commands. */
  function hangUp() {
    if (child.exitCode !== null || child.signalCode) return;
    const pids = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8").match(/\d+/g) ?? [];
    if (pids.length > 0) spawnSync("sh", ["-c", 'kill "$@"', "sh", ...pids]);
  }
  return {
    settings: {
      engine: `ssh://root@${HOST}:${port}`,
      ssh: { identityFile: file("user"), knownHostsFile: file("known_hosts") },
    },
    logins: () => output().match(/^Accepted publickey/gm)?.length ?? 0,
    hangUp,
    async stop() {
      hangUp();
      child.kill();
      await done;
      rmSync(folder, { recursive: true });
    },
  };
}
