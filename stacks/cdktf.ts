/** The only file that imports CDKTF and the provider's bindings, so that its fork is a change of names. */
export { Container, type ContainerConfig } from "@cdktf/provider-docker/lib/container/index.js";
export { Image } from "@cdktf/provider-docker/lib/image/index.js";
export { Network } from "@cdktf/provider-docker/lib/network/index.js";
export { DockerProvider } from "@cdktf/provider-docker/lib/provider/index.js";
export { Volume } from "@cdktf/provider-docker/lib/volume/index.js";
export {
  Annotations,
  App,
  DataResource,
  type LocalExecProvisioner,
  TerraformBackend,
  type TerraformElement,
  TerraformLocal,
  TerraformOutput,
  type TerraformRemoteState,
  type TerraformResource,
  TerraformStack,
  TerraformVariable,
} from "cdktf";
export { Construct } from "constructs";
