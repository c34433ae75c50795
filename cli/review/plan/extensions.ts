/** The Postgres extensions that come and go, in plain words. Each line is Markdown. */
import { preloadsOf } from "../../../postgres/extensions.ts";
import { extensionsOf } from "../../../stacks/components/postgres.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { without } from "../differences.ts";
import { code } from "./markdown.ts";

export function* extensionChanges(before: Environment | undefined, after: Environment): Generator<string> {
  const [had, has] = [before ? extensionsOf(before) : [], extensionsOf(after)];
  const isLoaded = (name: string) => preloadsOf([name]).length > 0;
  for (const name of without(has, had)) {
    const restart = before && isLoaded(name) ? "; Postgres restarts to load it" : "";
    yield `the Postgres extension ${code(name)} is created before the migration${restart}`;
  }
  for (const name of typeof after.postgres === "object" ? without(had, has) : []) {
    const restart = isLoaded(name) ? ", but stops working: Postgres restarts without its library" : "";
    yield `the Postgres extension ${code(name)} is no longer listed; it stays in the database with its data${restart}`;
  }
}
