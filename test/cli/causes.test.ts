import { expect, test } from "vitest";
import { causesOf } from "../../cli/ship/causes.ts";
import { allowDataLoss } from "../../stacks/description/data-loss.ts";

test.for([
  ["postgres[0]", "postgres"],
  ["backup[0]", "backups"],
  ['files["app_user-files"]', "app.volumes.user-files"],
  ['files["accessory_search_data"]', "accessories.search.volumes.data"],
])("the refusal to delete docker_volume.%s gives the name that allowDataLoss takes", ([address, name]) => {
  const detail = `Resource docker_volume.${address} has lifecycle.prevent_destroy set, but the plan calls for it.`;
  expect(causesOf([{ summary: "Instance cannot be destroyed", detail }])).toContain(`add "${name}" to`);
  expect(allowDataLoss.safeParse([name]).success).toBe(true);
});
