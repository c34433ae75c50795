/** A build on the host is bounded, and a workflow's is not on the host at all. Only 2xx is healthy. */
import { afterAll, expect, test } from "vitest";
import { SECRETS } from "../deployed/fixture/index.ts";
import { IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { tinySite } from "../support/tiny-site.ts";

const ID = "bounds";
const project = new Project({ ...SECRETS, TF_VAR_API_TOKEN: "a-token-for-the-test" });
const site = tinySite(project, ID, 8462);

function deploy(version, steps, app = {}, changes = {}) {
  site.write(version);
  const dockerfile = [`FROM ${IMAGES.busybox}`, ...steps, "COPY . /www", 'CMD ["sh", "/www/start"]'];
  project.write("site/Dockerfile", dockerfile.join("\n"));
  const build = { context: "site", memoryMb: 128 };
  site.describe({ build, limiter: false, ...app }, { valkey: false, ...changes });
  return project.startShipping("deploy", ID, "--verbose").done;
}

afterAll(async () => {
  await wipe(site.name);
  project.remove();
});

const SHOW = `RUN : ${Date.now()}; sleep 5; cd /sys/fs/cgroup; echo bounds $(cat /proc/self/oom_score_adj cpu.weight cpu/cpu.shares 2>/dev/null)`;

test("a step has the lowest priority, one that hogs memory fails alone, and the cache still holds", async () => {
  expect(succeeded(await deploy("one", [SHOW]))).toMatch(/bounds 1000 [12]$/m);
  // It stops at 400 MB, so that the machine is safe if the limit does not hold.
  const hog = "RUN sleep 1; dd if=/dev/zero of=/dev/null bs=400M count=20";
  const { code, output } = await deploy("two", [SHOW, hog]);
  expect(output).toContain("The build ran out of memory: a step may take 128 MB");
  expect(output).not.toContain("bounds 1000");
  expect(code).toBe(1);
  expect(await site.version()).toBe("one");
});

test("FIRSTHOP_SEND builds on the deploying machine, and leaves nothing for another machine's plan", async () => {
  project.env.FIRSTHOP_SEND = "1";
  const sent = await deploy("three", []).finally(() => delete project.env.FIRSTHOP_SEND);
  expect(succeeded(sent)).toContain("-outgoing:");
  expect(await site.version()).toBe("three");
  expect((await site.firsthop("plan")).code).toBe(0);
});

test("a health path that redirects fails the app and an accessory, with the target and the fix", async () => {
  // busybox's server redirects a folder's path to the one with a slash.
  const folder = ["RUN mkdir -p /www/login && echo page >/www/login/index.html"];
  const refusal = {
    code: 1,
    output: expect.stringMatching(/302 Found, a redirect to \/login\/\. Only 2xx is healthy.*set healthPath/),
  };
  expect(await deploy("four", folder, { healthPath: "/login", startTimeout: "5s" })).toMatchObject(refusal);

  const serve = "mkdir /tmp/login; echo page >/tmp/login/index.html; exec httpd -f -p 80 -h /tmp";
  const admin = { image: IMAGES.busybox, command: ["sh", "-c", serve], port: 80, startTimeout: "5s" };
  const withAdmin = (healthPath) =>
    deploy("four", folder, {}, { accessories: { admin: { ...admin, healthPath } } });
  expect(await withAdmin("/login")).toMatchObject(refusal);
  succeeded(await withAdmin("/login/"));
});
