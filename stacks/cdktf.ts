/** The only file that imports CDKTF and the provider's bindings, so that its fork is a change of names. */
import { type DataConfig, TerraformResource } from "cdktf";
import type { Construct } from "constructs";

export { Container, type ContainerConfig } from "@cdktf/provider-docker/lib/container/index.js";
export { Image } from "@cdktf/provider-docker/lib/image/index.js";
export { Network, type NetworkConfig } from "@cdktf/provider-docker/lib/network/index.js";
export { DockerProvider } from "@cdktf/provider-docker/lib/provider/index.js";
export { Secret } from "@cdktf/provider-docker/lib/secret/index.js";
export { Service, type ServiceConfig } from "@cdktf/provider-docker/lib/service/index.js";
export { Volume } from "@cdktf/provider-docker/lib/volume/index.js";
export {
  Annotations,
  App,
  type DataConfig,
  type LocalExecProvisioner,
  TerraformBackend,
  type TerraformElement,
  TerraformLocal,
  TerraformOutput,
  type TerraformRemoteState,
  TerraformResource,
  TerraformStack,
  TerraformVariable,
} from "cdktf";
export { Construct } from "constructs";

/** `terraform_data`, addressed by its ID. CDKTF's own class runs `terraform version` for each one, at every synth. */
export class DataResource extends TerraformResource {
  readonly #attributes: Record<string, unknown>;

  constructor(scope: Construct, id: string, { input, triggersReplace, ...meta }: DataConfig) {
    super(scope, id, { terraformResourceType: "terraform_data", ...meta });
    this.#attributes = { input, triggers_replace: triggersReplace };
    this.overrideLogicalId(id);
  }

  get id(): string {
    return this.getStringAttribute("id");
  }

  protected override synthesizeAttributes(): Record<string, unknown> {
    return structuredClone(this.#attributes);
  }
}
