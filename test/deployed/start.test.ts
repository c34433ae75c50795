import { rmSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { copyOfCheckout } from "../support/checkout.ts";
import { isOpen, send } from "../support/http.ts";
import { succeeded } from "../support/project.ts";
import { run } from "../support/run.ts";

const clone = await copyOfCheckout();
const notInherited = Object.keys(process.env).filter((name) =>
  /^(FIRSTHOP_(?!TOOLS|OFFICIAL|LAB_ENGINE)|DOCKER_|TF_|CDKTF_)/.test(name),
);
const env = { ...Object.fromEntries(notInherited.map((name) => [name, undefined])), NODE_ENV: undefined };
const inClone = async (program, args, extra) =>
  succeeded(await run(program, args, { cwd: clone, env: { ...env, ...extra } }));

afterAll(async () => {
  await inClone("npm", ["stop"]);
  rmSync(clone, { recursive: true });
});

test("npm start brings dev up from a clone, ships a release when run again, and npm stop removes it", async () => {
  const [, url, port] = /^Ready: (http:\/\/127\.0\.0\.1:(\d+))$/m.exec(await inClone("npm", ["start"]));
  expect((await send(`${url}/sign-in`)).text).toContain("Sign in");
  expect(await inClone("npm", ["start"], { RELEASE: "second" })).toContain(`Ready: ${url}`);
  expect((await send(`${url}/healthz`)).text).toContain("second");
  const apps = await inClone("lab/run", ["docker", "ps", "-aq", "--filter", "label=firsthop.role=app"]);
  expect(apps.trim().split("\n")).toHaveLength(1);

  await inClone("npm", ["stop"]);
  expect(await isOpen("127.0.0.1", Number(port))).toBe(false);
});
