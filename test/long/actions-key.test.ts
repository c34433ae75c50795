/** The key of Next.js's Server Actions, as a build gets it. The site shows it. */
import { afterAll, expect, test } from "vitest";
import { fixtureEnvironment } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";

const KEY = "NEXT_SERVER_ACTIONS_ENCRYPTION_KEY";
const PORTS = { "key-a": 8265, "key-b": 8266 };
const project = new Project();

const site = (port) =>
  fixtureEnvironment(port, {
    postgres: false,
    valkey: false,
    app: { image: undefined, build: { context: "site", secrets: [KEY] }, limiter: false, healthPath: "/" },
  });

async function builtWith(id) {
  await project.ship(id);
  return (await send(`http://app.test:${PORTS[id]}/`, { to: HOST, from: newClient() })).text;
}

afterAll(async () => {
  for (const id of Object.keys(PORTS)) await wipe(`firsthop-${id}`);
  project.remove();
});

test("each environment has its own despite the build cache, and a given one takes its place", async () => {
  project.describe({ "key-a": site(PORTS["key-a"]), "key-b": site(PORTS["key-b"]) }).write(
    "site/Dockerfile",
    `FROM ${IMAGES.busybox}
ARG FIRSTHOP_ACTIONS_KEY_VERSION
RUN --mount=type=secret,id=${KEY} mkdir /www && cat /run/secrets/${KEY} >/www/index.html
CMD ["httpd", "-f", "-p", "3000", "-h", "/www"]`,
  );
  const first = await builtWith("key-a");
  expect(Buffer.from(first, "base64")).toHaveLength(32);
  expect(await builtWith("key-b")).not.toBe(first);

  project.env[`TF_VAR_${KEY}`] = "ab".repeat(32);
  await expect(project.ship("key-a")).rejects.toThrow(/is not 16, 24 or 32 bytes/);
  const given = Buffer.alloc(16, 7).toString("base64");
  project.env[`TF_VAR_${KEY}`] = given;
  expect(await builtWith("key-a")).toBe(given);
}, 600_000);
