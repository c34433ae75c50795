/** Whole apps, from `init` to limited sign-in, with only the printed lines added and the Dockerfile as written. */
import { expect, test, vi } from "vitest";
import { cookiesOf } from "../support/http.ts";
import { containers, docker, newClient } from "../support/lab.ts";
import { newcomers } from "../support/newcomer.ts";
import { REPO, run } from "../support/run.ts";

const open = newcomers();

test("Next.js with Better Auth", async () => {
  const app = open(`${REPO}/test/long/newcomers/next`, { name: "next-shop-dev" });
  await app.install("npm install");
  await app.init();
  const { email, password } = await app.expectToGoLive();
  const get = (path) => app.send(path);
  expect((await get("/robots.txt")).text).toContain("User-agent");

  // A Server Action, posted as a browser without scripts does.
  const [action] = (await get("/sign-in")).text.match(/\$ACTION_ID_\w+/);
  const act = async (password, { from = newClient(), cookie = "" } = {}) => {
    const form = new FormData();
    for (const entry of Object.entries({ [action]: "", email, password })) form.set(...entry);
    const encoded = new Response(form);
    const headers = { origin: app.origin, cookie, "content-type": encoded.headers.get("content-type") };
    const answer = await app.send("/sign-in", { from, headers, body: await encoded.text() });
    return { status: Number(answer.headers.location?.split("=")[1]), cookie: cookiesOf(answer) };
  };
  const { status, cookie } = await act(password);
  expect([status, cookie]).toEqual([200, expect.stringContaining("firsthop_device=")]);
  const from = newClient();
  const guesses = [];
  for (let count = 0; count < 4; count++) guesses.push((await act("wrong password", { from })).status);
  expect(guesses).toEqual([401, 401, 401, 429]);
  for (let count = 0; count < 10; count++) await act("wrong password");
  expect((await act(password)).status).toBe(429);
  expect((await app.signIn(email, password)).status).toBe(429);
  expect((await act(password, { cookie: cookie.match(/firsthop_device=[^;]+/)[0] })).status).toBe(200);

  // Incremental regeneration, on a read-only root.
  const madeAt = async () => (await get("/")).text.match(/Made at \d+/)[0];
  const first = await madeAt();
  await vi.waitFor(async () => expect(await madeAt()).not.toBe(first), { timeout: 20_000, interval: 1000 });
  const [{ Id, Image }] = await containers("next-shop-dev", "app");
  expect((await run("docker", ["logs", Id])).output).not.toMatch(/EROFS|ENOENT|EACCES|Failed to update/);
  expect(await docker("run", "--rm", Image, "ls", "/app/node_modules")).not.toMatch(/cdktf|dockerode|husky/);
});

test("TanStack Start with pnpm and Drizzle, on the oldest Better Auth that the plugin takes", async () => {
  const app = open(`${REPO}/test/long/newcomers/start`, { name: "start-shop-dev" });
  await app.install("pnpm add", "pnpm@11.20.0");
  const steps = (await app.init()).join("\n");
  expect(steps).toContain('acceptSignOutDelay: "120s"');
  await app.sh(steps.match(/"(pnpm exec drizzle-kit generate)"/)[1]);
  await app.expectToGoLive();
  expect((await app.send("/")).text).toContain(`Served from ${app.origin}`);
});
