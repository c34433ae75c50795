/** What a backup and a restore decide without an engine. */
import { hash } from "node:crypto";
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
import { checkBackup, writeBackup } from "../../cli/backups/folder.ts";
import { parseOnly } from "../../cli/backups/manifest.ts";
import { backupScope, restoreScope } from "../../cli/backups/scope.ts";
import { inProcessSynth } from "../support/synthesis.ts";

const root = mkdtempSync(join(tmpdir(), "firsthop-backups-"));
vi.spyOn(process.stderr, "write").mockReturnValue(true);
afterAll(() => rmSync(root, { recursive: true }));

describe("the folder", () => {
  const digest = (text) => ({ bytes: text.length, sha256: hash("sha256", text) });
  const manifest = {
    version: 1,
    environment: "production",
    takenAt: new Date().toISOString(),
    parts: { valkey: digest("keys"), postgres: { ...digest("rows"), major: 18, roles: [] } },
  };
  const FILES = {
    "valkey.rdb": "keys",
    "postgres.dump": "rows",
    "manifest.json": JSON.stringify(manifest, null, 2),
  };
  async function gather(save, files = FILES) {
    for (const [file, text] of Object.entries(files))
      for (const piece of ["", "a first try", "", text]) await save({ file, bytes: Buffer.from(piece) });
  }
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
    [
      "app.volumes.files.tar is not in the manifest",
      (path) => writeFileSync(path("app.volumes.files.tar"), ""),
    ],
    [
      'manifest.json has a bad "volumes.../app.volumes.files"',
      editManifest((text) => {
        const manifest = JSON.parse(text);
        return JSON.stringify({ ...manifest, volumes: { "../app.volumes.files": manifest.parts.valkey } });
      }),
    ],
    ["valkey.rdb is not in the manifest", editManifest((text) => text.replace(/"valkey": {[^}]*},/, ""))],
  ])("is damaged if %s", async ([fault, damage]) => {
    expect(await checkBackup(await changed(damage))).toEqual({ faults: [fault] });
  });

  test("is whole after an editor has saved its manifest", async () => {
    const folder = await changed(editManifest((text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`));
    expect(await checkBackup(folder)).toMatchObject({ faults: [], manifest: { environment: "production" } });
  });

  test("in a later format asks for an upgrade", async () => {
    const folder = await changed(editManifest((text) => text.replace('"version": 1', '"version": 4')));
    await expect(checkBackup(folder)).rejects.toThrow("format 4, and this firsthop reads 3");
  });

  test("is never overwritten", async () => {
    const folder = await changed(() => {});
    await expect(writeBackup(folder, gather)).rejects.toThrow("is not empty");
    expect(readdirSync(folder)).toHaveLength(3);
  });

  test("of a backup that arrives changed is removed", async () => {
    const folder = join(root, "changed");
    await expect(
      writeBackup(folder, (save) => gather(save, { ...FILES, "valkey.rdb": "keyz" })),
    ).rejects.toThrow("did not arrive as it was sent");
    expect(existsSync(folder)).toBe(false);
  });

  test("of a failed backup is removed", async () => {
    const folder = join(root, "failed");
    const fail = (saveAs) => gather(saveAs).then(() => Promise.reject(new Error("cut off")));
    await expect(writeBackup(folder, fail)).rejects.toThrow("cut off");
    expect(existsSync(folder)).toBe(false);
  });
});

describe("the parts", () => {
  const synth = inProcessSynth();
  const site = (changes) => synth({ domain: "site.example.com", ...changes }).environment;
  const manifest = {
    environment: "production",
    parts: { valkey: {}, postgres: {}, certificates: { domains: ["site.example.com"] } },
  };

  test("of a backup leave out an external Postgres, and say so", () => {
    expect(backupScope(site({ postgres: "external" }))).toEqual({
      parts: ["valkey", "certificates"],
      volumes: [],
      notes: [expect.stringContaining("backups of its own")],
    });
    expect(backupScope(site({ postgres: false, tls: false }))).toMatchObject({
      parts: ["valkey"],
      notes: [],
    });
  });

  test("of a restore never pass over a database in silence", () => {
    const external = site({ postgres: "external" });
    expect(() => restoreScope(external, manifest)).toThrow("Use --only to restore without postgres");
    expect(restoreScope(external, manifest, parseOnly(" Valkey")).parts).toEqual(["valkey"]);
    expect(restoreScope(site(), { ...manifest, parts: { valkey: {} } }).notes[0]).toContain(
      "holds no postgres",
    );
    expect(() => restoreScope(external, manifest, parseOnly("valkey,redis"))).toThrow('"redis"');
  });

  test("of a restore keep one site's private keys off another", () => {
    expect(restoreScope(site(), manifest).parts).toContain("certificates");
    expect(restoreScope(site({ domain: "staging.example.com" }), manifest).parts).toEqual([
      "valkey",
      "postgres",
    ]);
  });

  test("of a restore leave out another environment's queues, unless they are asked for", () => {
    const foreign = { ...manifest, environment: "elsewhere" };
    expect(restoreScope(site(), foreign)).toMatchObject({
      parts: ["postgres", "certificates"],
      notes: [expect.stringContaining("--with-jobs")],
    });
    expect(restoreScope(site(), foreign, undefined, true).parts).toContain("valkey");
    expect(restoreScope(site(), foreign, parseOnly("valkey")).parts).toEqual(["valkey"]);
  });

  const product = () =>
    site({
      app: { volumes: { uploads: "/uploads", data: "/data" } },
      accessories: {
        search: { image: "team/search:1.2.3", volumes: { data: "/data" } },
        cache: { image: "team/cache:1.2.3", volumes: { pages: "/pages" }, backup: false },
      },
    });
  const [UPLOADS, DATA, INDEX] = [
    "app.volumes.uploads",
    "app.volumes.data",
    "accessories.search.volumes.data",
  ];
  const settings = ({ volumes }) => volumes.map(({ setting }) => setting).sort();
  const holding = (...volumes) => ({
    ...manifest,
    volumes: Object.fromEntries(volumes.map((each) => [each, {}])),
  });

  test("of a backup include every volume, or say why not", () => {
    const scope = backupScope(product());
    expect(settings(scope)).toEqual([INDEX, DATA, UPLOADS]);
    expect(scope.notes).toEqual([
      expect.stringMatching(/pages is left out.*accessories.cache.backup is false/),
    ]);
  });

  test("are volumes too, for --only", () => {
    const environment = product();
    const only = (list) => backupScope(environment, parseOnly(list));
    expect(only("postgres")).toEqual({ parts: ["postgres"], volumes: [], notes: [] });
    expect(settings(only(` Uploads, ${INDEX}`))).toEqual([INDEX, UPLOADS]);
    expect([only("volumes").parts, settings(only("volumes"))]).toEqual([[], [INDEX, DATA, UPLOADS]]);
    expect(() => only("data")).toThrow(/several volumes.*app.volumes.data, accessories.search/);
    expect(() => only("upload")).toThrow(/"upload".*app.volumes.uploads/);
  });

  test("of a restore never pass over a volume in silence", () => {
    const [environment, backup] = [product(), holding(UPLOADS, "app.volumes.old")];
    expect(() => restoreScope(environment, backup)).toThrow(
      /holds app.volumes.old, which the description.*--only/,
    );
    expect(settings(restoreScope(environment, backup, parseOnly("uploads")))).toEqual([UPLOADS]);
    expect(() => restoreScope(environment, backup, parseOnly(DATA))).toThrow(
      "The backup has no such part or volume",
    );
    expect(restoreScope(environment, manifest).notes).toContain(
      `The backup holds no ${UPLOADS}, so that volume stays as it is.`,
    );
  });
});
