import { defineConfig } from "vitest/config";

const slow = { testTimeout: 300_000, hookTimeout: 300_000, fileParallelism: false };

/** About half of the deployed tests' time. They run on a lab of their own, beside the rest. */
const changes = [
  "test/deployed/{releases,drift,state,edge}.test.ts",
  "test/deployed/{upgrade-from-0.2,watch,agent,adoption,build,database}.test.ts",
];

/** These need no engine, but are too slow for `npm run test:quick`, or need more of the toolchain. */
const unhurried = [
  "test/stacks/{invariants,log-filters,one-checkout,timetable}.test.ts",
  "test/cli/{plan,init-shapes,private-files,ssh,volume-archive}.test.ts",
  "test/middleware/sentinel.test.ts",
  "test/recipes/**/*.test.ts",
];

export default defineConfig({
  test: {
    // The default on two cores is one, and most of these tests wait for a server.
    maxWorkers: 3,
    projects: [
      {
        test: {
          name: "quick",
          include: ["test/{middleware,auth,stacks,cli}/**/*.test.ts"],
          exclude: unhurried,
          testTimeout: 30_000,
          hookTimeout: 60_000,
        },
      },
      { test: { name: "apps", include: ["test/apps/**/*.test.ts"], ...slow } },
      { test: { name: "unhurried", include: unhurried, ...slow } },
      { test: { name: "deployed", include: ["test/deployed/**/*.test.ts"], exclude: changes, ...slow } },
      { test: { name: "changes", include: changes, ...slow } },
      // Outside `npm test`, whose deployed tests cover as much: `npm run test:current`.
      { test: { name: "current", include: ["test/current/**/*.test.ts"], ...slow } },
      // Outside `npm test`, on three engines: `npm run test:swarm`.
      { test: { name: "swarm", include: ["test/swarm/**/*.test.ts"], ...slow } },
      // Outside `npm test`: run one with `lab/test --project long FILE`.
      { test: { name: "long", include: ["test/long/**/*.test.ts"], ...slow, testTimeout: 1_800_000 } },
    ],
  },
});
