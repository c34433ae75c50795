/** A real Next.js app, with the Dockerfile and the description that `init` writes, and a tab that stays open. */
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { containers, docker, HOST, wipe } from "../support/lab.ts";
import { startNpmRelay } from "../support/npm.ts";
import { Project, succeeded } from "../support/project.ts";
import { must, REPO } from "../support/run.ts";

const NAME = "open-tabs-dev";
const PORT = 8264;
const KEY = "NEXT_SERVER_ACTIONS_ENCRYPTION_KEY";

const FILES = {
  "package.json": JSON.stringify({
    name: "open-tabs",
    scripts: { build: "next build" },
    dependencies: { next: "^16.5.3", react: "^19.3.1", "react-dom": "^19.3.1" },
  }),
  "next.config.mjs": 'export default { output: "standalone" };',
  "app/healthz/route.js": 'export const GET = () => new Response("ok");',
  "app/layout.js": "export default ({ children }) => <html><body>{children}</body></html>;",
  // The action's closure is encrypted with the key, and its ID is salted with it.
  "app/page.js": `import { connection } from "next/server";
import { Panel } from "./panel.js";
import { release } from "./release.js";
export default async function Page() {
  await connection();
  const openedOn = String(release).trim();
  async function save() {
    "use server";
    return "Opened on " + openedOn + ", saved by " + release;
  }
  return <Panel save={save} />;
}`,
  "app/panel.js": `"use client";
import { useActionState, useEffect, useState } from "react";
export function Panel({ save }) {
  const [lazy, setLazy] = useState("");
  const [saved, action] = useActionState(save, "");
  useEffect(() => { document.body.dataset.hydrated = "true"; }, []);
  return <>
    <button onClick={() => import("./lazy.js").then(({ text }) => setLazy(text))}>Load</button>
    <form action={action}><button>Save</button></form>
    <p>{lazy}</p><p>{saved}</p>
  </>;
}`,
};

test("a tab that was opened two releases ago loads a lazy chunk and submits a Server Action", async () => {
  const registry = await startNpmRelay();
  const app = new Project({
    ...registry.env,
    FIRSTHOP_NODE_IMAGE: registry.image,
    FIRSTHOP_DEV_PORT: `${PORT}`,
  });
  onTestFinished(async () => {
    registry.close();
    await wipe(NAME);
    app.remove();
  }, 120_000);
  rmSync(app.path("cdktf.json"));
  for (const [file, text] of Object.entries(FILES)) app.write(file, text);
  succeeded(await app.run("npm", ["install", "--package-lock-only"]));
  succeeded(await app.firsthop("init", "--no-install"));
  mkdirSync(app.path("node_modules"), { recursive: true });
  symlinkSync(REPO, app.path("node_modules/firsthop"));
  const description = "stacks/environments.ts";
  const bare = "postgres: false, valkey: false, app: { ...app, limiter: false } },";
  app.write(description, app.read(description).replace(/(?<=-dev", )app \},/, bare));
  const release = (version) =>
    app
      .write("app/release.js", `export const release = "${version}";`)
      .write("app/lazy.js", `export const text = "Lazy part of ${version}";`)
      .ship("dev");

  await release("v1");
  const browser = await chromium.launch({
    executablePath: await must("sh", ["-c", "command -v chromium"]),
    args: ["--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  await page.goto(`http://${HOST}:${PORT}/`);
  await page.waitForSelector("body[data-hydrated=true]");
  await release("v2");
  const output = await release("v3");

  const chunk = page.waitForResponse(/_next\/static/);
  await page.getByRole("button", { name: "Load" }).click();
  // Next.js's own has "public" too, so this came from the asset server.
  expect((await chunk).headers()["cache-control"]).toBe("max-age=31536000, immutable");
  await page.getByText("Lazy part of v1").waitFor();
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("Opened on v1, saved by v3").waitFor();
  expect(errors).toEqual([]);

  const [{ Id, Image }] = await containers(NAME, "app");
  const manifest = "/app/.next/standalone/.next/server/server-reference-manifest.json";
  const { encryptionKey } = JSON.parse(await docker("exec", Id, "cat", manifest));
  expect(Buffer.from(encryptionKey, "base64")).toHaveLength(32);
  succeeded(await app.run("node", [description]));
  const visible = [output, await docker("history", "--no-trunc", Image), await docker("inspect", Id)];
  expect([...visible, JSON.stringify(app.synthesized("dev"))].join()).not.toContain(encryptionKey);
  expect(app.read(description)).toContain(KEY);
}, 900_000);
