/** How the app relates to the other packages of its workspace. */
import { posix } from "node:path";
import type { App } from "./app.ts";
import type { Member } from "./members.ts";

export function homeOf({ folder }: App): string {
  return folder || ".";
}

export function memberAt({ members }: App, folder: string): Member | undefined {
  return members.find((member) => member.folder === folder);
}

/** The members that the app uses, directly or through each other, nearest first. */
export function librariesOf(app: App): Member[] {
  const names = new Set(app.packages.keys());
  const found: Member[] = [];
  for (const name of names) {
    const member = app.members.find((each) => each.name === name && each.folder !== homeOf(app));
    if (!member) continue;
    found.push(member);
    for (const next of member.packages.keys()) names.add(next);
  }
  return found;
}

/** The path from one of the workspace's folders to another. */
export function pathBetween(from: string, to: string): string {
  return posix.relative(`/${from}`, `/${to}`) || ".";
}
