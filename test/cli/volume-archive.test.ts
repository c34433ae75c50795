/** Reading the headers of archives that a real tar made. */
import { execFileSync } from "node:child_process";
import {
  linkSync,
  lutimesSync,
  mkdirSync,
  mkdtempSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { membersOf } from "../../cli/backups/volumes/archive.ts";

const root = mkdtempSync(join(tmpdir(), "firsthop-archives-"));
afterAll(() => rmSync(root, { recursive: true }));

const FOLDER = `${"a".repeat(70)}/${"b".repeat(70)}`;
const archive = join(root, "volume.tar");
mkdirSync(join(root, FOLDER), { recursive: true });
writeFileSync(join(root, "file"), "x".repeat(700));
linkSync(join(root, "file"), join(root, "hard"));
symlinkSync("/etc", join(root, FOLDER, "two\nlines"));
lutimesSync(join(root, FOLDER, "two\nlines"), 1000, 1000);

const pack = (...args) => execFileSync("tar", ["-cPf", archive, ...args], { cwd: root, stdio: "pipe" });
const members = () => Array.fromAsync(membersOf(archive));

test.for(["gnu", "pax", "ustar"])("long and odd names are read from the %s format", async (format) => {
  pack(`--format=${format}`, "--owner=33", "--group=44", "file", "hard", FOLDER);
  expect(await members()).toMatchObject([
    { type: "file", name: "file" },
    { type: "hard link", name: "hard", target: "file" },
    { type: "folder", name: `${FOLDER}/` },
    { type: "symbolic link", name: `${FOLDER}/two\nlines`, target: "/etc", owner: "33:44", modified: 1000 },
  ]);
});

test.for([
  ["an absolute path", ["--transform=s|^|/|", "file"]],
  ["a long path with ..", [`--transform=s|^|${FOLDER}/../../../|`, "file"]],
  ["the same in a pax record", ["--format=pax", `--transform=s|^|${FOLDER}/../../../|`, "file"]],
  ["a hard link to the outside", ["--transform=s|^|../|RS", "file", "hard"]],
])("%s is refused", async ([, args]) => {
  pack(...args);
  await expect(members()).rejects.toThrow(/volume.tar names ".*file", which is outside the volume/);
});

test("an archive that ends between two members, or is compressed, is refused", async () => {
  pack("file", FOLDER);
  truncateSync(archive, 3 * 512);
  await expect(members()).rejects.toThrow("is not a whole tar archive");
  writeFileSync(archive, "\x1f\x8b".repeat(1000), "latin1");
  await expect(members()).rejects.toThrow("is not a plain tar archive");
});
