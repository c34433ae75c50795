/** The shipped Prometheus files, under Prometheus's own checker. */
import { expect, test } from "vitest";
import { REPO, run } from "../support/run.ts";

test.each([
  ["check", "config", "templates/prometheus/prometheus.yml"],
  ["test", "rules", "test/deployed/alerts.cases.yml"],
])("promtool %s %s", async (...args) => {
  const { code, output } = await run("promtool", args, { cwd: REPO });
  expect(output).toContain("SUCCESS");
  expect(code, output).toBe(0);
});
