import { Project } from "../support/project.ts";
import { REPO, start } from "../support/run.ts";

/** A machine that has a stack's description, and neither its state nor its secrets. */
export class Operator extends Project {
  constructor(stack, changes = {}) {
    // With an engine in the description, none must answer locally.
    super(changes.engine ? { DOCKER_HOST: "unix:///nonexistent" } : {});
    this.id = stack.id;
    this.describe({ [stack.id]: stack.description(changes) });
  }

  start(command, ...args) {
    return start("node", [`${REPO}/dist/cli/main.js`, command, this.id, ...args], {
      cwd: this.directory,
      env: this.env,
    });
  }

  firsthop(...args) {
    return this.start(...args).done;
  }
}
