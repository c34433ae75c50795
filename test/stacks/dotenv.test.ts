import { expect, test } from "vitest";
import { readDotenv } from "../../stacks/secrets/dotenv.ts";

const CLEAN = "A=one\nB='two # $three'\nC=\"line\nline\"\n";
const VALUES = { A: "one", B: "two # $three", C: "line\nline" };

test.for([
  ["clean", Buffer.from(CLEAN)],
  ["CRLF", Buffer.from(CLEAN.replaceAll("\n", "\r\n"))],
  ["a byte order mark", Buffer.from(`\uFEFF${CLEAN}`)],
  ["UTF-16", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\uFEFF${CLEAN}`, "utf16le").swap16()],
  ["no final newline", Buffer.from(CLEAN.trimEnd())],
  [
    "exports, spaces and comments",
    Buffer.from("# top\n\n export A = one  # note\nB='two # $three' # note\nC=\"line\\nline\"\t\n"),
  ],
])("a file with %s gives the same values", ([, bytes]) => {
  expect(readDotenv(bytes)).toEqual({ values: VALUES, faults: [] });
});

test.for([
  ["'D:\\apps\\repo\\new'", "D:\\apps\\repo\\new"],
  ["C:\\new\\repo\\", "C:\\new\\repo\\"],
  ['"D:\\apps\\tools" # not D:\\new', "D:\\apps\\tools"],
  ['"-----BEGIN KEY-----\\nr/A=\\n-----END KEY-----\\n"', "-----BEGIN KEY-----\nr/A=\n-----END KEY-----\n"],
  ['"-----BEGIN KEY-----\\r\\nr/A=\\r\\n"', "-----BEGIN KEY-----\r\nr/A=\r\n"],
])("%s arrives as it was meant", ([written, A]) => {
  expect(readDotenv(Buffer.from(`A=${written}\nB='two'\n`))).toEqual({ values: { A, B: "two" }, faults: [] });
});

test.for([
  ["A=1\nB=hunter#2", "Line 2: B has a # that would start a comment"],
  ["A=hunter two#2", "Line 1: A has a # that would start a comment"],
  ['A="line\nline"\nB="hunter2\nC=3', "Line 3: the quotes around B do not close"],
  ["A=“hunter2”", "Line 1: the quotes around A do not close, or are curly"],
  ['A="hunter\\"2"', "Line 1: tools disagree on the escaped quote in A"],
  ['A=1\nFOLDER="D:\\hunter\\repo"', "Line 2: between double quotes, a \\n or \\r in FOLDER"],
  ['A="C:\\new" # hunter', "Put the value in single quotes"],
  ['A="\\\\nas\\hunter"', "Put the value in single quotes"],
  ['A="hunter\\releases"', "Put the value in single quotes"],
  ['A="Data Source=c:\\notes.db;Password=hunter"', "Put the value in single quotes"],
  ["A='D:\\hunter\\'", "Line 1: the backslash that ends A may escape its quote"],
  ["A=-----BEGIN\nhunter2\n", "Line 2 is not NAME=value"],
  ["A=hunter2\nA=other", "Line 2 gives A a second value"],
  [Buffer.from("A=hunter\xe92", "latin1"), "It is not UTF-8"],
])("%j is refused rather than misread", ([text, expected]) => {
  const { faults } = readDotenv(Buffer.from(text));
  expect(faults).toEqual([expect.stringContaining(expected)]);
  expect(faults[0]).not.toContain("hunter");
});
