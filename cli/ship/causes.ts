/** Why Terraform failed, each cause once and without its wrapping. */
import { STATE_MOUNT } from "../../stacks/backups/agent.ts";
import { settingOfKey } from "../../stacks/components/files.ts";
import { isOutOfPools, OUT_OF_POOLS } from "../host/engine/pools.ts";
import type { Diagnostic } from "../project/terraform/events.ts";

/** `failures` are what firsthop's own steps said. Terraform knows only that their provisioners exited with 1. */
export function causesOf(errors: readonly Diagnostic[], failures: readonly string[] = []): string {
  const isStep = ({ summary, address = "" }: Diagnostic) =>
    summary.startsWith("local-exec") && address.startsWith("terraform_data.");
  const causes = [
    ...failures,
    ...errors.filter((error) => failures.length === 0 || !isStep(error)).map(describe),
  ];
  return [...new Set(causes)].join("\n\n");
}

export const isStale = ({ summary }: Diagnostic) => /^Saved plan (is stale|does not match)/.test(summary);

export const wantsInit = ({ summary, detail }: Diagnostic) =>
  /\b(terraform|tofu) init\b|plugins are not installed/.test(`${summary} ${detail}`);

function describe({ summary, detail = "", address }: Diagnostic): string {
  if (isOutOfPools(summary)) return OUT_OF_POOLS;
  const ofState = /"firsthop: (.*)": unsupported protocol scheme/s.exec(`${summary} ${detail}`)?.[1];
  if (ofState) return `${summary.replace(/:.*/s, "")}: ${ofState}`;
  // These carry firsthop's own sentence.
  if (/^(Resource precondition failed|Invalid value for variable)$/.test(summary))
    return detail.replace(/\s*This was checked by the validation rule at .*/s, "");
  const [, volume, key] =
    /^Resource (?:instance )?docker_volume\.(\w+)(?:\["(.+)"\])?\S* has (?:lifecycle\.)?prevent_destroy/.exec(
      detail,
    ) ?? [];
  if (volume) {
    const name = key ? settingOfKey(key) : volume === STATE_MOUNT.volume ? "backups" : volume;
    return `The volume ${name} holds data, and would be deleted. If you mean that, take a backup and add "${name}" to allowDataLoss.`;
  }
  // A provisioner's output has been shown as it came.
  const more = summary.startsWith("local-exec") ? detail.replace(/ Output: .*/s, "") : detail;
  return [address ? `${address}: ${summary.trim()}` : summary.trim(), more.trim()].filter(Boolean).join("\n");
}
