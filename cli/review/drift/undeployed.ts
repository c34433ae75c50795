import { masker } from "../../../agent/mask.ts";
import { secretsIn } from "../../../stacks/invariants/check.ts";
import { digestsOf } from "../../../stacks/record.ts";
import { isResource } from "../../../stacks/terraform/graph.ts";
import { type Stack, unfinishedReason } from "../../project/project.ts";
import { type Deployed, deployedSecrets } from "../../project/terraform/deployed.ts";
import { differences } from "../differences.ts";
import { changesSince } from "../plan/behind.ts";

export interface Undeployed {
  /** In the product's terms. */
  readonly changes: readonly string[];
  /** The blocks that differ, which shows overrides and users' own resources too. */
  readonly addresses: readonly string[];
  /** Why the code could not be compared. */
  readonly unknown?: string;
}

/** How the code differs from what was deployed. */
export function undeployedChanges(deployed: Deployed, stack: Required<Stack>): Undeployed {
  const unknown = unfinishedReason(stack);
  if (unknown) return { changes: [], addresses: [], unknown };
  const { json, environment } = stack;
  const mask = masker([...deployedSecrets(deployed), ...secretsIn(json, environment, process.env)]);
  const digests = digestsOf(json);
  const addresses = differences(deployed.digests ?? digests, digests).map(({ path }) => path.join("."));
  return {
    changes: changesSince(deployed, stack, mask),
    addresses: addresses.some(isResource) ? addresses.filter(isResource) : addresses,
  };
}
