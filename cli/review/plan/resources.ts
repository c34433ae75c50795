/** What Terraform would do to each resource: from its plan, or from two syntheses. */
import { isDeepStrictEqual } from "node:util";
import { portableBlocks, RECORD_ADDRESS } from "../../../stacks/record.ts";
import {
  addressOf,
  assignment,
  at,
  blocks,
  expression,
  isObject,
  references,
} from "../../../stacks/terraform/templates.ts";
import type { StackJson } from "../../project/project.ts";
import { HIDDEN } from "../../terminal/mask.ts";
import { differences, without } from "../differences.ts";

export interface ResourceChange {
  readonly address: string;
  readonly action: "create" | "delete" | "replace" | "update";
  readonly settings: readonly { readonly path: string; readonly before?: string; readonly after?: string }[];
}

export interface TerraformPlan {
  readonly resource_changes?: readonly {
    readonly address: string;
    readonly change: Readonly<Record<string, unknown>> & { readonly actions: readonly string[] };
  }[];
}

/** Terraform's own bookkeeping: changing these touches nothing on the host. */
const BOOKKEEPING = ["lifecycle", "depends_on", "provisioner", "count"];

function text(value: unknown): string | undefined {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Lists show only the items that differ, and variables go by their names. */
function settingsOf(before: unknown, after: unknown): ResourceChange["settings"] {
  return differences(before, after).flatMap(({ path, before, after }): ResourceChange["settings"] => {
    const name = path.join(".");
    if (!Array.isArray(before) || !Array.isArray(after))
      return [{ path: name, before: text(before), after: text(after) }];
    const [gone, added] = [without(before, after), without(after, before)];
    if (name !== "env") return [{ path: name, before: text(gone), after: text(added) }];
    const names = new Set([...gone, ...added].map((entry) => assignment(String(entry))[0]));
    return [{ path: name, after: `changes in ${[...names].join(", ")}` }];
  });
}

export function plannedChanges(plan: TerraformPlan): ResourceChange[] {
  return (plan.resource_changes ?? []).flatMap(({ address, change }) => {
    const actions = change.actions.filter((each) => ["create", "delete", "update"].includes(each));
    if (actions.length === 0 || address === RECORD_ADDRESS) return [];
    const action = (actions.length > 1 ? "replace" : actions[0]) as ResourceChange["action"];
    const isMarked = (marks: unknown, key: string) =>
      marks === true || /\btrue\b/.test(JSON.stringify(at(marks, key) ?? 0).replace(/"(\\.|[^"\\])*"/g, ""));
    const isUnset = (value: unknown) =>
      !value || (typeof value === "object" && Object.keys(value).length === 0);
    const forcing = [change.replace_paths ?? []].flat().map((path) => String([path].flat()[0]));
    const keys = change.before && change.after ? Object.keys(change.before) : [];
    const settings = keys.flatMap((key) => {
      const [before, after] = [at(change.before, key), at(change.after, key)];
      if (isMarked(change.after_unknown, key))
        return forcing.includes(key) ? [{ path: key, after: "(known after apply)" }] : [];
      if (isDeepStrictEqual(before, after) || (isUnset(before) && isUnset(after))) return [];
      const isSecret = isMarked(change.before_sensitive, key) || isMarked(change.after_sensitive, key);
      return isSecret && key !== "env"
        ? [{ path: key, after: HIDDEN }]
        : settingsOf({ [key]: before ?? [] }, { [key]: after ?? [] });
    });
    return [{ address, action, settings }];
  });
}

/** A block with a `for_each` that is written out stands for one resource for each key. */
function instancesIn(json: StackJson): Map<string, unknown> {
  const all = [...portableBlocks(json)].flatMap(([address, block]): [string, unknown][] => {
    const { for_each: each, ...rest } = blocks(block)[0] ?? {};
    if (!isObject(each)) return each === expression("{}") ? [] : [[address, block]];
    return Object.entries(each).map(([key, value]) => [`${address}["${key}"]`, { ...rest, value }]);
  });
  return new Map(all);
}

/** Whether a change to this part of a block leaves its resource as it is. */
function isIdle(block: Readonly<Record<string, unknown>>, key: string): boolean {
  const ignored = [at(block, "lifecycle", "ignore_changes")].flat();
  // A network's subnet is read from a step's file, and only as it is created.
  if (key === "dynamic") return Object.keys(block.dynamic ?? {}).every((name) => ignored.includes(name));
  return BOOKKEEPING.includes(key);
}

/** With no provider to ask, a resource counts as replaced if its settings, or anything they use, differ. */
export function synthesizedChanges(earlier: StackJson, later: StackJson): ResourceChange[] {
  const [before, after] = [instancesIn(earlier), instancesIn(later)];
  const count = (block: unknown) => (block === undefined ? 0 : (at(block, "count") ?? 1));
  const substance = (block: unknown) =>
    blocks(block).map((each) => Object.entries(each).filter(([key]) => !isIdle(each, key)));
  const seen = new Map<string, boolean>();
  const differs = (reference: string): boolean => {
    const address = addressOf(reference);
    const key = address.startsWith("local.") ? reference : address;
    if (!seen.has(key)) {
      seen.set(key, false);
      const [from, to] = [before, after].map((graph) =>
        address.startsWith("local.")
          ? at(graph.get(address), ...reference.split(".").slice(2))
          : [count(graph.get(address)) === 0, substance(graph.get(address))],
      );
      // Where a secret is read from says nothing about its value.
      seen.set(
        key,
        !address.startsWith("local.secret_") &&
          (!isDeepStrictEqual(from, to) || references(to).some(differs)),
      );
    }
    return seen.get(key) === true;
  };

  return [...new Set([...before.keys(), ...after.keys()])].flatMap((address): ResourceChange[] => {
    const [from, to] = [before.get(address), after.get(address)];
    const isEdited = !isDeepStrictEqual(from, to);
    if (/^local\.(spec_|secret_|step_(?!switch))|^terraform_data\.secret(s|_versions)$/.test(address))
      return [];
    if (count(from) === 0 || count(to) === 0) {
      return count(from) === count(to)
        ? []
        : [{ address, action: count(to) === 0 ? "delete" : "create", settings: [] }];
    }
    const isReplaced =
      /^(docker_|terraform_data\.)/.test(address) &&
      (differs(address) || !isDeepStrictEqual(substance(from), substance(to)));
    if (!isReplaced && !isEdited) return [];
    return [{ address, action: isReplaced ? "replace" : "update", settings: settingsOf(from, to) }];
  });
}
