/** What a backup and a restore decide without an engine. */
import {
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test, vi } from "vitest";
import { checkBackup, writeBackup, writeText } from "../../cli/backup/folder.ts";
import { parseParts } from "../../cli/backup/manifest.ts";
import { backupScope, restoreScope } from "../../cli/backup/scope.ts";
import { tablesToEmpty } from "../../cli/backup/sessions.ts";

const root = mkdtempSync(join(tmpdir(), "firsthop-backups-"));
vi.spyOn(process.stderr, "write").mockReturnValue(true);
afterAll(() => rmSync(root, { recursive: true }));

describe("the folder", () => {
  const gather = async (saveAs) => ({
    version: 1,
    environment: "production",
    takenAt: new Date().toISOString(),
    parts: {
      valkey: await saveAs("valkey.rdb")((sink) => writeText(sink, "keys")),
      postgres: {
        ...(await saveAs("postgres.dump")((sink) => writeText(sink, "rows"))),
        major: 18,
        roles: [],
      },
    },
  });
  async function changed(change) {
    const folder = mkdtempSync(join(root, "backup "));
    await writeBackup(folder, gather);
    change((file) => join(folder, file));
    return folder;
  }
  const editManifest = (edit) => (path) =>
    writeFileSync(path("manifest.json"), edit(readFileSync(path("manifest.json"), "utf8")));

  test.for([
    ["valkey.rdb does not match its checksum", (path) => writeFileSync(path("valkey.rdb"), "keyz")],
    ["postgres.dump has 2 bytes, not 4", (path) => truncateSync(path("postgres.dump"), 2)],
    ["postgres.dump is missing", (path) => rmSync(path("postgres.dump"))],
    ["manifest.json is missing", (path) => rmSync(path("manifest.json"))],
    ["manifest.json is not JSON", editManifest((text) => text.slice(0, 50))],
    ['manifest.json has a bad "parts"', editManifest((text) => text.replace('"valkey"', '"../valkey"'))],
    ["valkey.rdb is not in the manifest", editManifest((text) => text.replace(/"valkey": {[^}]*},/, ""))],
  ])("is damaged if %s", async ([fault, damage]) => {
    expect(await checkBackup(await changed(damage))).toEqual({ faults: [fault] });
  });

  test("is whole after an editor has saved its manifest", async () => {
    const folder = await changed(editManifest((text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`));
    expect(await checkBackup(folder)).toMatchObject({ faults: [], manifest: { environment: "production" } });
  });

  test("in a later format asks for an upgrade", async () => {
    const folder = await changed(editManifest((text) => text.replace('"version": 1', '"version": 2')));
    await expect(checkBackup(folder)).rejects.toThrow("format 2, and this firsthop reads 1");
  });

  test("is never overwritten", async () => {
    const folder = await changed(() => {});
    await expect(writeBackup(folder, gather)).rejects.toThrow("is not empty");
    expect(readdirSync(folder)).toHaveLength(3);
  });

  test("of a failed backup is removed", async () => {
    const folder = join(root, "failed");
    const fail = (saveAs) => gather(saveAs).then(() => Promise.reject(new Error("cut off")));
    await expect(writeBackup(folder, fail)).rejects.toThrow("cut off");
    expect(existsSync(folder)).toBe(false);
  });
});

describe("the parts", () => {
  const site = { id: "site", postgres: {}, tls: { certificate: "acme" }, domains: ["site.test"] };
  const manifest = { parts: { valkey: {}, postgres: {}, certificates: { domains: ["site.test"] } } };

  test("of a backup leave out an external Postgres, and say so", () => {
    expect(backupScope({ ...site, postgres: "external" })).toEqual({
      parts: ["valkey", "certificates"],
      notes: [expect.stringContaining("backups of its own")],
    });
    expect(backupScope({ ...site, postgres: false, tls: false })).toEqual({ parts: ["valkey"], notes: [] });
  });

  test("of a restore never pass over a database in silence", () => {
    const external = { ...site, postgres: "external" };
    expect(() => restoreScope(external, manifest)).toThrow("Use --only to restore without postgres");
    expect(restoreScope(external, manifest, parseParts(" Valkey")).parts).toEqual(["valkey"]);
    expect(restoreScope(site, { parts: { valkey: {} } }).notes[0]).toContain("holds no postgres");
    expect(() => parseParts("valkey,redis")).toThrow('"redis"');
  });

  test("of a restore keep one site's private keys off another", () => {
    expect(restoreScope(site, manifest).parts).toContain("certificates");
    expect(restoreScope({ ...site, domains: ["staging.test"] }, manifest).parts).toEqual([
      "valkey",
      "postgres",
    ]);
  });
});

describe("the tables that a restore empties", () => {
  const table = (name, columns) => ({ schema: "public", name, columns: columns.split(" ") });
  const names = (tables, named = []) => tablesToEmpty(tables, named).map(({ name }) => name);
  const others = [table("session", "speaker room"), table("invite", "token user_id expires_at")];

  test("are Better Auth's, however they are spelled, and none of the app's own", () => {
    const auth = [
      table("auth_sessions", "token user_id expires_at"),
      table("login", "token userId expiresAt ipAddress userAgent"),
      table("Verification", "identifier value expiresAt"),
    ];
    expect(names([...auth, ...others])).toEqual(["auth_sessions", "login", "Verification"]);
  });

  test("must be named where the sessions cannot be found", () => {
    const tables = [...others, table("sessionChange", "subject"), table("visit", "secret owner")];
    expect(tablesToEmpty(tables, [])).toContain("Name it with --empty-table");
    expect(tablesToEmpty(tables, ["visits"])).toContain('names "visits"');
    expect(names(tables, ["public.visit"])).toEqual(["visit"]);
  });
});
