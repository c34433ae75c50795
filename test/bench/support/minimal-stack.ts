/** A CDKTF app that starts the containers in containers.json on one network, and waits for nothing. */
import { readFileSync } from "node:fs";
import { App, Container, DockerProvider, Network, TerraformStack } from "../../../stacks/cdktf.ts";

const app = new App();
const stack = new TerraformStack(app, "minimal");
new DockerProvider(stack, "docker");
stack.addOverride("terraform.required_providers.docker.version", process.env.PROVIDER_VERSION);
const labels = [{ label: "firsthop.name", value: "minimal" }];
const network = new Network(stack, "network", { name: "minimal", labels });
for (const { role, ...settings } of JSON.parse(readFileSync("containers.json", "utf8"))) {
  new Container(stack, role, {
    ...settings,
    name: `minimal-${role}`,
    labels,
    env: [...settings.env, ...(role === "app" ? [`RELEASE=${process.env.RELEASE}`] : [])],
    networksAdvanced: [{ name: network.id, aliases: [role] }],
  });
}
app.synth();
