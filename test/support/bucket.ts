/** An S3 server that the lab's containers reach, for scheduled backups. */
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { poll } from "../../cli/system/poll.ts";
import { isOpen } from "./http.ts";
import { IMAGES, OUTSIDE } from "./lab.ts";
import { must, start } from "./run.ts";

export const BUCKET_SECRETS = {
  AWS_ACCESS_KEY_ID: "bucket-key-0123456789",
  AWS_SECRET_ACCESS_KEY: "bucket-secret-0123456789",
  BACKUP_PASSWORD: "the backups' $password 0123456789abcdef",
};

export const asVariables = (secrets) =>
  Object.fromEntries(Object.entries(secrets).map(([name, value]) => [`TF_VAR_${name}`, value]));

export class Bucket {
  #server;

  constructor(port) {
    this.port = port;
    this.directory = mkdtempSync(join(tmpdir(), "firsthop-bucket-"));
    this.repository = `s3:http://${OUTSIDE}:${port}/shop`;
  }

  /** For a description. By default the schedule never comes. */
  settings(changes) {
    const secrets = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    return { repository: this.repository, secrets, image: IMAGES.restic, cron: "0 0 29 2 *", ...changes };
  }

  async start() {
    const { AWS_ACCESS_KEY_ID: key, AWS_SECRET_ACCESS_KEY: secret } = BUCKET_SECRETS;
    mkdirSync(join(this.directory, "shop"), { recursive: true });
    this.#server = start("rclone", [
      ...[
        "serve",
        "s3",
        this.directory,
        "--addr",
        `${OUTSIDE}:${this.port}`,
        "--auth-key",
        `${key},${secret}`,
      ],
      ...["--config=", "--etag-hash=", "--quiet"],
    ]);
    if (!(await poll(30_000, () => isOpen(OUTSIDE, this.port))))
      throw new Error(`rclone did not start: ${this.#server.output()}`);
  }

  /**
   * A second way in, at the next port, which answers 403 as S3 does to each request that `isRefused`.
   * Returns the repository's address by that way.
   */
  async startGate(isRefused) {
    const gate = createServer((incoming, response) => {
      const { method, url: path, headers } = incoming;
      if (isRefused(method, path)) {
        incoming.resume();
        return response
          .writeHead(403)
          .end("<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>");
      }
      const passed = request({ host: OUTSIDE, port: this.port, method, path, headers }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
      );
      incoming.pipe(passed).on("error", () => response.destroy());
    });
    this.gate = gate.listen(this.port + 1, OUTSIDE);
    await once(gate, "listening");
    return this.repository.replace(`:${this.port}/`, `:${this.port + 1}/`);
  }

  async stop() {
    this.#server?.child.kill("SIGKILL");
    await this.#server?.done;
  }

  async remove() {
    this.gate?.close();
    await this.stop();
    rmSync(this.directory, { recursive: true, force: true });
  }

  /** The paths of the backups' objects, below a prefix. The write-ahead log's come and go by themselves. */
  objects(prefix = "") {
    return this.#paths().filter(
      (path) => path.startsWith(join(this.directory, "shop", prefix)) && !path.includes("/wal-"),
    );
  }

  logSnapshots() {
    return this.#paths().filter((path) => /\/wal-\w+\/snapshots\//.test(path));
  }

  #paths() {
    return readdirSync(this.directory, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => join(parentPath, name));
  }

  /** Where a snapshot's file begins. Runs that failed leave objects that no snapshot needs, and second copies. */
  async placesOfFirstBlob(snapshot) {
    const cat = async (...what) => JSON.parse(await this.restic("--no-lock", "cat", ...what));
    const [first] = (await cat("tree", snapshot)).nodes[0].content;
    const indexes = await Promise.all(this.objects("index").map((path) => cat("index", basename(path))));
    return indexes
      .flatMap(({ packs }) => packs)
      .flatMap(({ id: pack, blobs }) =>
        blobs
          .filter(({ id }) => id === first)
          .map(({ offset }) => ({ path: this.objects("data").find((path) => path.endsWith(pack)), offset })),
      );
  }

  contains(text) {
    return this.#paths().some((path) => path.includes(text) || readFileSync(path).includes(text));
  }

  /** restic itself, as an operator would run it. */
  restic(...args) {
    const env = { ...BUCKET_SECRETS, RESTIC_PASSWORD: BUCKET_SECRETS.BACKUP_PASSWORD };
    return must("restic", ["--repo", this.repository, "--no-cache", ...args], { env });
  }
}
