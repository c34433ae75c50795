/** An app that checks its variables as it loads and keeps its data in SQLite, taken live by doing what `init` prints. */
import { expect, test } from "vitest";
import { containers, docker } from "../support/lab.ts";
import { newcomers } from "../support/newcomer.ts";

const open = newcomers();
const NAME = "next-notes-dev";
const KEY = "sk_test_real0123456789";

const FILES = {
  "package.json": {
    name: "next-notes",
    scripts: { build: "next build", start: "next start", "db:migrate": "node migrate.mjs && node seed.mjs" },
    dependencies: { next: "^16.5.3", react: "^19.3.1", "react-dom": "^19.3.1" },
  },
  "env.example": "DATABASE_URL=file:dev.db\nPAY_KEY=sk_test_***\nAUTH_SECRET=\nREDIS_URL=\n",
  "migrate.mjs": `import { db } from "./lib/db.mjs";
db.exec("CREATE TABLE IF NOT EXISTS notes (text)");`,
  "seed.mjs": `import { db } from "./lib/db.mjs";
db.exec("DELETE FROM notes");`,
  "lib/db.mjs": `import { DatabaseSync } from "node:sqlite";
if (!process.env.PAY_KEY.startsWith("sk_") || process.env.AUTH_SECRET.length < 32) throw new Error("A bad secret");
new URL(process.env.REDIS_URL);
export const db = new DatabaseSync(process.env.DATABASE_URL.replace("file:", ""));`,
  "app/layout.js": "export default ({ children }) => <html><body>{children}</body></html>;",
  "app/page.js": `import { db } from "../lib/db.mjs";
export default function Page() {
  return <p>{\`\${db.prepare("SELECT * FROM notes").all().length} notes for \${process.env.PAY_KEY}\`}</p>;
}
`,
  "app/motto/page.js": `"use client";
export default function Motto() {
  return <p>{\`motto:\${encodeURIComponent(process.env.NEXT_PUBLIC_MOTTO).replaceAll("'", "%27")}:\`}</p>;
}`,
  "app/notes/route.js": `import { db } from "../../lib/db.mjs";
export const POST = () => Response.json(db.prepare("INSERT INTO notes VALUES ('one')").run());`,
};

test("Next.js on SQLite, with secrets and a public variable that comes later", {
  timeout: 900_000,
}, async () => {
  const app = open(FILES, { name: NAME, port: 8378 });
  const edit = (file, from, to) =>
    app.write(
      file,
      app.read(file).replace(from, () => to),
    );
  await app.install("npm install");
  expect((await app.init()).join("\n")).toContain("Fill in PAY_KEY in .env.firsthop.dev");
  edit(".env.firsthop.dev", "PAY_KEY=", `PAY_KEY=${KEY}`);
  await app.sh("firsthop deploy dev --yes");
  expect((await app.post("/notes", {})).status).toBe(200);

  const motto = `it's "$(false)" \${x} \\ ü\n$`;
  edit("stacks/environments.ts", "env: {", `env: { NEXT_PUBLIC_MOTTO: ${JSON.stringify(motto)},`);
  await app.sh("firsthop deploy dev --yes");
  expect((await app.send("/")).text).toContain(`1 notes for ${KEY}`);
  expect(decodeURIComponent(/motto:(.*?):/.exec((await app.send("/motto")).text)[1])).toBe(motto);

  const [{ Id, Image }] = await containers(NAME, "app");
  expect(await docker("exec", Id, "env")).not.toMatch(/stand-in|\.invalid/);
  expect(await docker("history", "--no-trunc", Image)).not.toContain(KEY);
  const search = `grep -rl ${KEY} /app/.next || echo none`;
  expect(await docker("run", "--rm", Image, "sh", "-c", search)).toBe("none");
});
