import { expect, test } from "vitest";
import { checkMemory } from "../../cli/setup/doctor/memory.ts";
import { inProcessSynth } from "../support/synthesis.ts";

const synth = inProcessSynth();
const GB = 2 ** 30;

test("doctor counts two releases at once, and says what to lower", () => {
  const { environment } = synth({ app: { memoryMb: 2048, replicas: 2 } });
  expect(checkMemory(environment, 16 * GB).status).toBe("ok");
  expect(checkMemory(environment, 8 * GB)).toMatchObject({
    status: "warning",
    detail: expect.stringMatching(
      /has 8192 MB.*4096 for a second release.*Lower app\.memoryMb.*app\.replicas/s,
    ),
  });
});

test("doctor counts a build only if it runs on the host", () => {
  const { environment } = synth();
  const detail = (send) =>
    checkMemory({ ...environment, app: { ...environment.app, build: {}, send } }, GB).detail;
  expect(detail(false)).toMatch(/1024 for a build.*app\.send/s);
  expect(detail(true)).not.toContain("build");
});
