/** Volumes as tar archives, held against GNU tar. */

import { execFileSync } from "node:child_process";
import {
  createReadStream,
  linkSync,
  lutimesSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { walk } from "../../agent/backups/files.ts";
import { membersIn, membersOf, packTar } from "../../agent/backups/tar.ts";
import { unpack } from "../../agent/backups/unpack.ts";
import { BUSYBOX } from "../support/lab.ts";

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
const members = () => Array.fromAsync(membersOf(createReadStream(archive)));

test("long and odd names, links and modes are packed as they are", async () => {
  writeFileSync(Buffer.from(`${root}/caf\xe9`, "latin1"), "not UTF-8", { mode: 0o640 });
  const input = await buffer(packTar(membersIn(root, walk(root))));
  expect(execFileSync("tar", ["--compare", "--file=-"], { cwd: root, input, encoding: "utf8" })).toBe("");
  const listed = execFileSync("tar", ["--list", "--verbose", "--file=-"], {
    input,
    encoding: "utf8",
    env: { LC_ALL: "C" },
  });
  for (const name of ["./caf\\351", "./hard link to ./file", `./${FOLDER}/two\\nlines -> /etc`])
    expect(listed).toContain(name);
});

test.for([1, 300, 511, 512, 700, 1024])("a tar whose last %i bytes come late is unpacked", async (late) => {
  const [from, to] = [mkdtempSync(join(root, "from-")), mkdtempSync(join(root, "to-"))];
  writeFileSync(join(from, "file"), "kept");
  const whole = await buffer(packTar(membersIn(from, walk(from))));
  async function* chunks() {
    yield whole.subarray(0, -late);
    await sleep(20);
    yield whole.subarray(-late);
  }
  await unpack(chunks(), to, BUSYBOX);
  expect(readFileSync(join(to, "file"), "utf8")).toBe("kept");
});

test("a file that shrinks or goes after it was listed spoils no other", async () => {
  const folder = mkdtempSync(join(root, "busy-"));
  for (const name of ["gone", "shrinks", "stays"]) writeFileSync(join(folder, name), name);
  const listed = [...walk(folder)];
  rmSync(join(folder, "gone"));
  truncateSync(join(folder, "shrinks"), 2);
  const input = await buffer(packTar(membersIn(folder, listed)));
  expect(execFileSync("tar", ["-xO"], { input, encoding: "utf8" })).toBe("sh\0\0\0\0\0stays");
});

test.for([
  ["an absolute path", ["--transform=s|^|/|", "file"]],
  ["a long path with ..", [`--transform=s|^|${FOLDER}/../../../|`, "file"]],
  ["the same in a pax record", ["--format=pax", `--transform=s|^|${FOLDER}/../../../|`, "file"]],
  ["a hard link to the outside", ["--transform=s|^|../|RS", "file", "hard"]],
])("%s is refused", async ([, args]) => {
  pack(...args);
  await expect(members()).rejects.toThrow(/names ".*file", which is outside the volume/);
});

test("an archive that is cut short, or is no tar, is refused", async () => {
  pack("file", FOLDER);
  truncateSync(archive, 2 * 512);
  await expect(members()).rejects.toThrow();
  writeFileSync(archive, "not a tar".repeat(1000));
  await expect(members()).rejects.toThrow();
});
