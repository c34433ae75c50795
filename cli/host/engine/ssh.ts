import { spawn } from "node:child_process";
import { Duplex } from "node:stream";

// An import of node:http also loads all of fetch, which takes a tenth of a second.
const { Agent } = process.getBuiltinModule("node:http");

/** Reaches a remote engine through the system's ssh, so that the user's config, agent and known hosts apply. */
export class SshAgent extends Agent {
  readonly #arguments: readonly string[];

  constructor(url: URL, options: readonly string[]) {
    // More at once would run into sshd's limit on connections that are still logging in.
    super({ keepAlive: true, maxSockets: 6 });
    // A context's address may name the socket. The host's shell reads it.
    const socket = decodeURIComponent(url.pathname).replaceAll("'", "'\\''");
    this.#arguments = [
      ...options,
      ...(url.username ? ["-l", decodeURIComponent(url.username)] : []),
      ...(url.port ? ["-p", url.port] : []),
      ...["-T", "--", url.hostname.replace(/^\[|\]$/g, "")],
      ...["docker", ...(socket.length > 1 ? [`'--host=unix://${socket}'`] : []), "system", "dial-stdio"],
    ];
  }

  override createConnection(): Duplex {
    // Out of reach of a terminal's Ctrl-C, which a command may outlive. It ends with its input.
    const ssh = spawn("ssh", this.#arguments, { detached: true });
    let complaint = "";
    const connection = new Duplex({
      read: () => ssh.stdout.resume(),
      write: (chunk, _encoding, done) => ssh.stdin.write(chunk, () => done()),
      // Not awaited: after a short command ssh may be gone already, with its answer still unread.
      final: (done) => {
        ssh.stdin.end();
        done();
      },
      destroy: (error, done) => {
        ssh.kill();
        done(error);
      },
    });
    ssh.stdout.on("data", (chunk) => connection.push(chunk) || ssh.stdout.pause());
    ssh.stderr.on("data", (chunk) => {
      complaint += chunk;
    });
    // A broken pipe means that ssh has ended, and its exit says why.
    ssh.stdin.on("error", () => {});
    ssh.on("error", (error) => connection.destroy(error));
    ssh.on("close", (code) =>
      code ? connection.destroy(new Error(`ssh: ${complaint.trim()}`)) : connection.push(null),
    );

    const same = () => connection;
    return Object.assign(connection, {
      setKeepAlive: same,
      setNoDelay: same,
      setTimeout: same,
      ref: same,
      unref: same,
    });
  }
}
