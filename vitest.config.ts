import { defineConfig } from "vitest/config";

const slow = { testTimeout: 300_000, hookTimeout: 300_000, fileParallelism: false };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "quick",
          include: ["test/{middleware,auth,stacks,cli}/**/*.test.ts"],
          testTimeout: 30_000,
          hookTimeout: 60_000,
        },
      },
      { test: { name: "apps", include: ["test/apps/**/*.test.ts"], ...slow } },
      { test: { name: "recipes", include: ["test/recipes/**/*.test.ts"], ...slow } },
      { test: { name: "deployed", include: ["test/deployed/**/*.test.ts"], ...slow } },
      // Outside `npm test`: run one with `lab/test --project long FILE`.
      { test: { name: "long", include: ["test/long/**/*.test.ts"], ...slow, testTimeout: 1_800_000 } },
    ],
  },
});
