/** Why Terraform failed, each cause once and without its wrapping. */
import { isOutOfPools, OUT_OF_POOLS } from "../host/engine/pools.ts";
import type { Diagnostic } from "../project/terraform/events.ts";

/** What each failed step said, by address. */
type Failures = ReadonlyMap<string, readonly string[]>;

export function causesOf(errors: readonly Diagnostic[], failures: Failures = new Map()): string {
  const unsaid = errors.filter(({ address }) => !failures.has(address ?? ""));
  const causes = [...[...failures.values()].map((lines) => lines.join("\n")), ...unsaid.map(describe)];
  return [...new Set(causes)].join("\n\n");
}

export const isStale = ({ summary }: Diagnostic) => /^Saved plan (is stale|does not match)/.test(summary);

export const wantsInit = ({ summary, detail }: Diagnostic) =>
  /\b(terraform|tofu) init\b|plugins are not installed/.test(`${summary} ${detail}`);

function describe({ summary, detail = "", address }: Diagnostic): string {
  if (isOutOfPools(summary)) return OUT_OF_POOLS;
  // These carry firsthop's own sentence.
  if (/^(Resource precondition failed|Invalid value for variable)$/.test(summary))
    return detail.replace(/\s*This was checked by the validation rule at .*/s, "");
  const guarded = /^Resource (?:instance )?(docker_volume\.\S+) has (?:lifecycle\.)?prevent_destroy/.exec(
    detail,
  );
  if (guarded) {
    return `${guarded[1]} holds data, and would be deleted. If you mean that, take a backup and set allowDataLoss.`;
  }
  // A provisioner's output has been shown as it came.
  const more = summary.startsWith("local-exec") ? detail.replace(/ Output: .*/s, "") : detail;
  return [address ? `${address}: ${summary.trim()}` : summary.trim(), more.trim()].filter(Boolean).join("\n");
}
