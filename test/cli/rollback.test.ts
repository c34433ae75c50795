import { expect, test } from "vitest";
import { chooseRelease } from "../../cli/ship/previous.ts";

/** Newest first. "v2<" is a rollback to v2, "v3!" failed, and "v3?" was interrupted. */
function history(...words) {
  const outcomes = { "!": "failed", "?": "interrupted" };
  const serving = words.findIndex((word) => !outcomes[word.at(-1)]);
  return words.map((word, index) => ({
    id: `id${index}`,
    commit: `abc${word[1]}def${index === 0 ? "-dirty" : ""}`,
    image: `team/Shop:${word.slice(0, 2)}`,
    imageId: word.slice(0, 2),
    isRollback: word.endsWith("<"),
    outcome: outcomes[word.at(-1)] ?? (index === serving ? "serving" : "replaced"),
  }));
}

test.each([
  ["the one before", ["v3", "v2", "v1"], "v2"],
  ["past releases that only changed a setting", ["v3", "v3", "v3", "v2"], "v2"],
  ["past those that never served", ["v5!", "v4", "v3?", "v2!", "v1"], "v1"],
  ["further back, the second time", ["v2<", "v3", "v2", "v1"], "v1"],
  ["further back, the third time", ["v1<", "v2<", "v3", "v3", "v2", "v1", "v0"], "v0"],
  ["the image that was rolled back to, after a new release", ["v4", "v2<", "v3", "v2"], "v2"],
  ["an image that was rolled back from, once it has been deployed again", ["v4", "v3", "v2<", "v3"], "v3"],
])("a rollback goes to %s", (_, words, image) => {
  expect(chooseRelease("shop", history(...words)).imageId).toBe(image);
});

test.each([[[]], [["v1"]], [["v2!", "v1", "v1"]], [["v1<", "v2", "v1"]]])(
  "%j has nothing to go back to",
  (words) => {
    expect(() => chooseRelease("shop", history(...words))).toThrow("shop has served no earlier image");
  },
);

test.each([" ID2 ", "abc1", "ABC1DEF", "abc1def0123456789", "team/Shop:v1"])("%j names a release", (name) => {
  expect(chooseRelease("shop", history("v3", "v2", "v1"), name).id).toBe("id2");
});

test("a name that is unknown, too short or of a failed release is refused", () => {
  const choose = (name) => () => chooseRelease("shop", history("v3", "v2!", "v1"), name);
  expect(choose("v9")).toThrow('no release, commit or image "v9"');
  expect(choose("abc")).toThrow("no release, commit or image");
  expect(choose("")).toThrow("no release, commit or image");
  expect(choose("id1")).toThrow("never served");
});
