/** What the official images are known to do. With FIRSTHOP_OFFICIAL_IMAGES, this checks the stand-ins' model of them. */
import { expect, test } from "vitest";
import { docker, IMAGES } from "../support/lab.ts";

const inside = (image, ...command) => docker("run", "--rm", "--network", "none", image, ...command);

test("Valkey is built with protected mode off", async () => {
  const script = `valkey-server --daemonize yes >/dev/null
for try in $(seq 100); do valkey-cli -e CONFIG GET protected-mode 2>/dev/null && break; sleep 0.2; done`;
  expect(await inside(IMAGES.valkey, "sh", "-c", script)).toBe("protected-mode\nno");
});

test("Node's entry point takes what is not a program for a script", async () => {
  await expect(inside(IMAGES.node, "absent")).rejects.toThrow("Cannot find module '/absent'");
  expect(await inside(IMAGES.node, "-p", "1 + 1")).toBe("2");
  expect(await inside(IMAGES.node, "id", "-u", "node")).toBe("1000");
});

test("Postgres has bash, a volume and a stop signal of its own", async () => {
  expect(await inside(IMAGES.postgres, "bash", "-c", "id -u postgres")).toBe("70");
  const [{ Config }] = JSON.parse(await docker("image", "inspect", IMAGES.postgres));
  expect(Config).toMatchObject({ StopSignal: "SIGINT", Volumes: { "/var/lib/postgresql": {} } });
});
