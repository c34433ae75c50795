/** Bundles the agent into the one file that a deploy puts on the host. */
import { join } from "node:path";
import { build } from "rolldown";
import { readScript } from "../stacks/scripts.ts";

const root = join(import.meta.dirname, "..");

await build({
  cwd: root,
  input: "agent/main.ts",
  platform: "node",
  transform: { define: { CLUSTER_SQL: JSON.stringify(readScript("postgres/cluster.sql")) } },
  // The bundle is hashed, so a reworded comment must not restart the agent.
  output: {
    file: "dist/agent.mjs",
    codeSplitting: false,
    comments: false,
    minify: { compress: false, mangle: false, codegen: { removeWhitespace: false } },
  },
  experimental: { attachDebugInfo: "none" },
});
