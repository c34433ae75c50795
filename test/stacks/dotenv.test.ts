import * as fc from "fast-check";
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
  ["no-break spaces from a web page", Buffer.from(CLEAN.replaceAll("=", "\u00a0=\u00a0"))],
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
  ["A=“hunter2”", "Line 1: the quotes around A do not close at its end, or are curly"],
  ['A="hunter\\"2"', "Line 1: tools disagree on the escaped quote in A"],
  ['A=1\nFOLDER="D:\\hunter\\repo"', "Line 2: between double quotes, a \\n or \\r in FOLDER"],
  ['A="C:\\new" # hunter', "put the value in single quotes"],
  ['A="\\\\nas\\hunter"', "put the value in single quotes"],
  ['A="hunter\\releases"', "put the value in single quotes"],
  ['A="Data Source=c:\\notes.db;Password=hunter"', "put the value in single quotes"],
  ["A='D:\\hunter\\'", "Line 1: the backslash that ends A may escape its quote"],
  ["A=-----BEGIN\nhunter2\n", "Line 2 is not NAME=value"],
  ["A=hunter2\nA=other", "Line 2 gives A a second value"],
  [Buffer.from("A=hunter\xe92", "latin1"), "Line 1 is not UTF-8"],
])("%j is refused rather than misread", ([text, expected]) => {
  const { faults } = readDotenv(Buffer.from(text));
  expect(faults).toEqual([expect.stringContaining(expected)]);
  expect(faults[0]).not.toContain("hunter");
});

const read = (text) => readDotenv(Buffer.from(`${text}\nB='two'\n`));

test.for([
  ["A=#comment", ""],
  ["A=one#comment", "one"],
])("in %s, the advice for a comment leaves it one", ([line, A]) => {
  expect(read(line).faults).toEqual([expect.stringContaining("If it is one, put a space before the #.")]);
  expect(read(line.replace("#", " #"))).toEqual({ values: { A, B: "two" }, faults: [] });
});

test("whoever follows the advice gets the value that they meant", () => {
  const WAYS = { "single quotes": "'", backticks: "`", "double quotes": '"', "no quotes around": "" };
  // How people write a value, and the sentence of the advice that is for them.
  const HABITS = [
    [(value) => value, /(If it is part of the value|If they are,).*/],
    [(value) => `'${value}'`, /(no part of the value|To keep|no escapes).*?\.( |$)/],
    [(value) => `"${value}"`, /(no part of the value|To keep|no escapes).*?\.( |$)/],
    [(value) => `"${value.replaceAll('"', '\\"')}"`, /(To keep|no escapes).*/],
    [(value) => `“${value}”`, /no part of the value.*?\. /],
  ];
  const pieces = fc.constantFrom("a", "x y", "#", "'", '"', "`", "\\", "\\n", "C:\\", "$", "=");
  const values = fc.array(pieces, { minLength: 1, maxLength: 6 }).map((each) => each.join(""));
  const followed = new Set();
  const follow = (A, [write, sentence]) => {
    const [advice] = sentence.exec(read(`A=${write(A)}`).faults[0] ?? "") ?? [];
    // A quote and then a # end the value, for any reader.
    if (!advice || (write(A) !== A && /["'`]#|\\["'`]/.test(A)) || /^["'`].*["'`]#/.test(A)) return;
    const way = Object.keys(WAYS).find((each) => advice.includes(each));
    followed.add(way);
    if (way) expect(read(`A=${WAYS[way]}${A}${WAYS[way]}`)).toEqual({ values: { A, B: "two" }, faults: [] });
    else expect(advice).toContain("TF_VAR_A");
  };
  fc.assert(fc.property(values, fc.constantFrom(...HABITS), follow), { seed: 1, numRuns: 5000 });
  expect(followed.size).toBe(5);
});

test.for([
  ["a title", "Our secrets\nA=one", "# Our secrets\nA=one", "one"],
  ["a value over lines", 'A={\n"a": 1\n}', "A='{\n\"a\": 1\n}'", '{\n"a": 1\n}'],
  ["one with an apostrophe", "A=it's\nlong", "A=`it's\nlong`", "it's\nlong"],
])("the advice for a stray line mends %s", ([, before, after, A]) => {
  expect(read(before).faults[0]).toMatch(/start it with # .* single quotes, or else backticks/);
  expect(read(after)).toEqual({ values: { A, B: "two" }, faults: [] });
});

test("lines that PowerShell appended in UTF-16 are one fault, at the first of them", () => {
  const bytes = Buffer.concat([Buffer.from("A=one\n"), Buffer.from("B=two\r\nC=three\r\n", "utf16le")]);
  expect(readDotenv(bytes).faults).toEqual([expect.stringMatching(/^Line 2 is not UTF-8.*type again/)]);
});
