import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { isRunning } from "../../stacks/checkout/processes.ts";
import { REPO, start } from "./run.ts";

/** A user's project in a folder of its own, whose CDKTF app is firsthop's real one, compiled as users get it. */
export class Project {
  /** The app and variables of the last deploy that succeeded, and whether none has failed since. */
  #last = {};

  /** `env` is added to every command's environment. */
  constructor(env = {}) {
    this.directory = mkdtempSync(join(tmpdir(), "firsthop-project-"));
    this.env = { CI: "true", ...env };
    this.source = REPO;
    this.write(
      "cdktf.json",
      JSON.stringify({
        language: "typescript",
        app: "node main.mjs",
        projectId: "test",
        sendCrashReports: "false",
      }),
    );
  }

  path(file) {
    return join(this.directory, file);
  }

  write(file, content) {
    mkdirSync(dirname(this.path(file)), { recursive: true });
    writeFileSync(this.path(file), content);
    return this;
  }

  read(file) {
    return readFileSync(this.path(file), "utf8");
  }

  /** Which firsthop `describe` and `firsthop` use from now on: `released()` or `REPO`. */
  use(source) {
    this.source = source;
    return this;
  }

  /** `customize` is the source of a function that gets the deployments, and may use `cdktf` (stacks/cdktf.ts). */
  describe(environments, customize = "undefined") {
    // The releases have no agent, and keep no backups unless they are asked to.
    const known = (key, value) =>
      this.source !== REPO && (key === "agent" || (key === "backups" && !value)) ? undefined : value;
    return this.write(
      "main.mjs",
      `import * as cdktf from "${this.source}/dist/stacks/cdktf.js";
import { synthesize } from "${this.source}/dist/stacks/index.js";
synthesize(${JSON.stringify(environments, known)}, ${customize});`,
    );
  }

  /** Runs the app without cdktf's command line, which takes seconds to load. */
  synth() {
    return this.run("node", ["main.mjs"]);
  }

  synthesized(stack) {
    return JSON.parse(this.read(`cdktf.out/stacks/${stack}/cdk.tf.json`));
  }

  start(program, args, options = {}) {
    return start(program, args, { cwd: this.directory, ...options, env: { ...this.env, ...options.env } });
  }

  run(program, args, options) {
    return this.start(program, args, options).done;
  }

  firsthop(...args) {
    return this.run("node", [`${this.source}/dist/cli/main.js`, ...args]);
  }

  startDeploy(stack, options) {
    return this.start("cdktf", ["deploy", stack, "--auto-approve"], options);
  }

  tryDeploy(stack) {
    return this.#noting(() => this.startDeploy(stack).done);
  }

  async deploy(stack) {
    return succeeded(await this.tryDeploy(stack));
  }

  /** `firsthop deploy`, or `rollback` or `destroy`, with no question asked. */
  startShipping(command, stack, ...args) {
    this.forget();
    return this.start("node", [`${this.source}/dist/cli/main.js`, command, stack, "--yes", ...args]);
  }

  async ship(stack, ...args) {
    return succeeded(await this.startShipping("deploy", stack, ...args).done);
  }

  tryDestroy(stack) {
    this.forget();
    return this.run("cdktf", ["destroy", stack, "--auto-approve"]);
  }

  /** Terraform itself, in the folder of a stack that has been deployed once. */
  async terraform(stack, ...args) {
    if (args[0] === "destroy") this.forget();
    // The background process ends after some idle minutes.
    const file = ".firsthop/process.json";
    if (existsSync(this.path(file)) && !isRunning(JSON.parse(this.read(file)).pid)) await this.synth();
    return this.run(this.env.TERRAFORM_BINARY_NAME ?? "terraform", [
      `-chdir=cdktf.out/stacks/${stack}`,
      ...args,
      ...(args[0] === "state" ? [] : ["-no-color"]),
    ]);
  }

  /** Readies a stack for `terraform`, with what is described now. */
  async init(stack) {
    succeeded(await this.synth());
    if (!existsSync(this.path(`cdktf.out/stacks/${stack}/.terraform/terraform.tfstate`)))
      succeeded(await this.terraform(stack, "init"));
    return this;
  }

  /** A deploy without cdktf's command line. */
  async tryApply(stack) {
    await this.init(stack);
    return this.#noting(() => this.terraform(stack, "apply", "-auto-approve"));
  }

  async apply(stack) {
    return succeeded(await this.tryApply(stack));
  }

  /** Applies what is described, unless that was the last deploy. For a project with one deployed stack. */
  async ensure(stack) {
    if (!this.#last.isSettled) this.forget();
    await this.ensureServing(stack);
  }

  /** Likewise, but a deploy that failed since, and so left it serving, does not count. */
  async ensureServing(stack) {
    if (this.#last.inputs !== this.#inputs()) await this.apply(stack);
  }

  /** For a test that damages the deployment: the next `ensure` applies. */
  forget() {
    this.#last = {};
  }

  #inputs() {
    return JSON.stringify([existsSync(this.path("main.mjs")) && this.read("main.mjs"), this.env]);
  }

  async #noting(deploy) {
    const inputs = this.#inputs();
    this.#last.isSettled = false;
    const outcome = await deploy();
    if (outcome.code === 0) this.#last = { inputs, isSettled: true };
    return outcome;
  }

  /** The plan's text, or "" if it is empty. */
  async pendingChanges(stack) {
    const { code, output } = await this.terraform(stack, "plan", "-detailed-exitcode");
    return code === 0 ? "" : output;
  }

  remove() {
    rmSync(this.directory, { recursive: true, force: true });
  }
}

export function succeeded({ code, output }) {
  if (code !== 0) throw new Error(`It exited with ${code}:\n${output.slice(-6000)}`);
  return output;
}
