import type { TerraformResource } from "../cdktf.ts";

/** Makes a resource that depends on no other step wait for `admit`, so that a state which is refused stays empty. */
export function onceAdmitted<Resource extends TerraformResource>(resource: Resource): Resource {
  resource.dependsOn = ["terraform_data.admit"];
  return resource;
}
