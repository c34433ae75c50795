/** A team's repository, taken through `init` by doing only what it prints. */
import { cpSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { copyOfCheckout } from "./checkout.ts";
import { cookiesOf, send } from "./http.ts";
import { HOST, newClient, wipe } from "./lab.ts";
import { startNpmRelay } from "./npm.ts";
import { Project, succeeded } from "./project.ts";
import { must, REPO } from "./run.ts";

/** The path of this checkout's package, as `npm pack` makes it. */
async function pack(folder) {
  const copy = await copyOfCheckout();
  const printed = await must("npm", ["pack", "--silent", "--pack-destination", folder], { cwd: copy });
  rmSync(copy, { recursive: true });
  return join(folder, printed.split("\n").at(-1));
}

/** Gives a function that makes a repository for one test. `name` is that of an environment to remove after it. */
export function newcomers() {
  const shelf = new Project();
  const shared = {};
  beforeAll(async () => {
    [shared.registry, shared.tarball] = await Promise.all([startNpmRelay(), pack(shelf.directory)]);
  });
  afterAll(() => {
    shared.registry.close();
    shelf.remove();
  });
  return (files, { name, ...options } = {}) => {
    const app = new Newcomer(files, { ...shared, ...options });
    onTestFinished(async () => {
      if (name) await wipe(name);
      app.remove();
    }, 120_000);
    return app;
  };
}

class Newcomer extends Project {
  /** `files` is a folder to copy, or the text or JSON of each file. `folder` is the app's, in a workspace. */
  constructor(files, { registry, tarball, port = 8170, folder = "." }) {
    const path = process.env.PATH.split(":").filter((each) => !each.startsWith(REPO));
    super({ ...registry.env, FIRSTHOP_NODE_IMAGE: registry.image, FIRSTHOP_DEV_PORT: String(port) });
    Object.assign(this, { folder, tarball, port, origin: `http://127.0.0.1:${port}` });
    Object.assign(this.env, {
      CI: undefined,
      NODE_ENV: undefined,
      PATH: [this.path(".git/tools/bin"), ...path].join(":"),
    });
    rmSync(this.path("cdktf.json"));
    if (typeof files === "string") cpSync(files, this.directory, { recursive: true });
    else for (const [file, content] of Object.entries(files)) this.write(file, content);
  }

  write(file, content) {
    return super.write(file, typeof content === "string" ? content : JSON.stringify(content));
  }

  /** In the app's folder. */
  async sh(line) {
    const env = {
      PATH: `${this.env.PATH}:${this.path(this.folder)}/node_modules/.bin:${this.path("node_modules/.bin")}`,
    };
    return succeeded(await this.run("sh", ["-c", line], { cwd: this.path(this.folder), env }));
  }

  /** `add` is the package manager's command, and `program` the npm package that brings it. */
  async install(add, program) {
    const { tarball } = this;
    await must("git", ["init", "-q"], { cwd: this.directory });
    if (program) await this.sh(`npm install --global --prefix ${this.path(".git/tools")} ${program}`);
    cpSync(tarball, this.path(join(this.folder, basename(tarball))));
    await this.sh(`${add}${add.endsWith(":") ? "" : " "}./${basename(tarball)}`);
  }

  /** Runs `init`, and adds the lines that it prints. Gives the steps that it lists. */
  async init(...flags) {
    const printed = await this.sh(
      `firsthop init --json ${flags.join(" ")} 2>init.log || { cat init.log; exit 1; }; rm init.log`,
    );
    const { snippets, next } = JSON.parse(printed);
    const accepting = next.join("\n").match(/firsthop\(limiter, .*\)/)?.[0] ?? "firsthop(limiter)";
    for (const { path, exists, text } of snippets) {
      const file = join(this.folder, path);
      this.write(file, exists ? merged(this.read(file), text, accepting) : `${text}\n`);
    }
    return next;
  }

  /** The lab's host stands where a laptop's own engine would. */
  send(path, options) {
    return send(this.origin + path, { from: newClient(), to: HOST, ...options });
  }

  signIn(email, password, from = newClient()) {
    return this.post("/api/auth/sign-in/email", { email, password }, { from });
  }

  post(path, json, { from = newClient(), cookie } = {}) {
    return this.send(path, {
      from,
      json,
      headers: { origin: this.origin, ...(cookie && { cookie }) },
    });
  }

  /** Deploys, and checks all that a team with Better Auth was promised. */
  async expectToGoLive() {
    const dockerfile = this.read(join(this.folder, "Dockerfile"));
    await this.sh("firsthop doctor && firsthop check && firsthop deploy dev --yes");
    expect(await this.sh(`firsthop verify dev --connect ${HOST}:${this.port}`)).not.toMatch(/^failed/m);
    expect(this.read(join(this.folder, "Dockerfile"))).toBe(dockerfile);

    const account = { name: "Ann", email: "ann@example.com", password: "correct horse battery" };
    const signedUp = await this.post("/api/auth/sign-up/email", account);
    expect([signedUp.status, signedUp.text]).toEqual([200, expect.stringContaining("ann@example.com")]);
    const from = newClient();
    const statuses = [];
    for (let count = 0; count < 4; count++)
      statuses.push((await this.signIn(account.email, "wrong password", from)).status);
    expect(statuses).toEqual([401, 401, 401, 429]);
    const signedIn = await this.signIn(account.email, account.password);
    expect(cookiesOf(signedIn)).toContain("firsthop_device=");
    expect((await this.post("/api/auth/sign-out", {}, { cookie: cookiesOf(signedIn) })).status).toBe(200);
    return account;
  }
}

/** As a person merges: the imports that the file lacks, then the new statements. The plugin joins its list. */
export function merged(own, printed, plugin) {
  const isLacking = (line) =>
    /^import /.test(line) && !own.includes(/\{ (?:type )?(\w+)/.exec(line)?.[1] ?? line);
  const lines = printed.split("\n").slice(1);
  const imports = lines.filter(isLacking).join("\n");
  const code = lines.filter((line) => !/^import /.test(line)).join("\n");
  const [before, after] = code.split(/export const auth = .*?^\}\);/ms);
  if (after === undefined) return `${imports}\n${own}${code}\n`;
  const withLimiter = own.replace("export const auth", (start) => before + start);
  return `${imports}\n${withLimiter.replace("plugins: [", `plugins: [${plugin}, `)}${after}\n`;
}
