import { buildFixture, fixtureEnvironment, SECRETS } from "../../deployed/fixture/index.ts";
import { asVariables } from "../../support/bucket.ts";
import { docker, wipe } from "../../support/lab.ts";
import { Project } from "../../support/project.ts";

export const STACK = "bench";

/** Runs a section with the tests' small app deployed on the lab. `describe` changes its description. */
export async function withDeployment(port, changes, section, secrets = {}) {
  await buildFixture();
  const project = new Project({ ...SECRETS, ...asVariables(secrets) });
  const describe = (more) => project.describe({ [STACK]: fixtureEnvironment(port, { ...changes, ...more }) });
  try {
    await describe().deploy(STACK);
    const software = [`Docker ${await docker("version", "--format", "{{.Server.Version}}")}`];
    return { software, ...(await section(project, describe)) };
  } finally {
    await wipe(`firsthop-${STACK}`);
    project.remove();
  }
}
