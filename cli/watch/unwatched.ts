import type { Environment } from "../../stacks/description/environment.ts";

/** Why an environment's releases are not watched after the switch, although `app.watch` asks for it. */
export function whyUnwatched({ app, swarm }: Environment): string | undefined {
  if (!app?.watch) return undefined;
  if (swarm) return "on a swarm";
  return app.stopFirst ? "with `app.stopFirst`" : undefined;
}
