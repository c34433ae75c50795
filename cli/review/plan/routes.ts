/** Changes to what the edge does before the app is asked. Each line is Markdown. */
import type { Environment } from "../../../stacks/description/environment.ts";
import { differences } from "../differences.ts";
import { code } from "./markdown.ts";

export function routeChanges(before: Environment, after: Environment): string[] {
  return [...passwordChanges(before, after), ...redirectChanges(before, after)];
}

function* passwordChanges(
  { basicAuth: before }: Environment,
  { basicAuth: after }: Environment,
): Generator<string> {
  if (before && !after) yield "the site no longer asks for a password, and is open to everyone: looser";
  if (!after) return;
  const [user, secret] = [code(after.user), code(after.passwordSecret)];
  if (!before) {
    yield `the whole site asks for the user ${user} and the password in ${secret}: stricter`;
    return;
  }
  if (before.user !== after.user) yield `the site's user ${code(before.user)} → ${user}`;
  if (before.passwordSecret !== after.passwordSecret)
    yield `the secret with the site's password ${code(before.passwordSecret)} → ${secret}`;
}

function redirectChanges(earlier: Environment, later: Environment): string[] {
  return differences(earlier.redirects, later.redirects).map(({ path: [source = ""], before, after }) => {
    const [from, was, to] = [source, before, after].map((name) => code(String(name)));
    if (!after) return `${from} no longer redirects to ${was}`;
    return `${from} redirects to ${to}${before ? `, in place of ${was}` : ""}`;
  });
}
