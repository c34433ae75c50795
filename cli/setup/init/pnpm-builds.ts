/** Since version 11, pnpm fails an install until it is told whether each package may run its build script. */
import { writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { type App, textOf } from "./app.ts";
import { type Change, create } from "./files.ts";

/** The deploy packages bring these, and work without building them. */
const NEVER_BUILT = ["cpu-features", "protobufjs", "ssh2"];

export function declineBuilds({ manager }: App): Change[] {
  if (manager.name !== "pnpm" || Number.parseInt(manager.version ?? "", 10) < 11) return [];
  const path = relative(".", join(manager.root, "pnpm-workspace.yaml"));
  const text = textOf(path);
  const entries = NEVER_BUILT.filter((name) => !new RegExp(`(?<![\\w/-])${name}["']?\\s*:`).test(text)).map(
    (name) => `${name}: false`,
  );
  if (entries.length === 0) return [{ path, action: "kept" }];
  const end = text.includes("\r\n") ? "\r\n" : "\n";
  const listed = /^\uFEFF?allowBuilds:/m.test(text)
    ? text
    : `${text}${/(^|\n)$/.test(text) ? "" : end}allowBuilds:${end}`;
  const extended = listed.replace(
    /^\uFEFF?allowBuilds:(?:(\s*\{)|.*(?=\r?\n(?:\s*#.*\r?\n|\r?\n)*( *)|$))/m,
    (head, flow, indent) =>
      flow ? `${head} ${entries.join(", ")},` : [head, ...entries].join(end + (indent || "  ")),
  );
  const change = create(path, extended);
  if (change.action === "created") return [change];
  writeFileSync(path, extended);
  return [{ path, action: "extended" }];
}
