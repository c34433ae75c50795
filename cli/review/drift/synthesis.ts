import { enableCompileCache } from "node:module";
import { compileCacheOf, findRoot } from "../../project/app.ts";
import {
  contextFor,
  lastSynthesized,
  runningStackOf,
  type Stack,
  synthesizeForReview,
} from "../../project/project.ts";

export interface Synthesis {
  readonly root: string;
  readonly stack: Promise<Required<Stack>>;
  /** The stack as the last command saw it: a good guess at where the state and the host are. */
  readonly earlier?: Required<Stack>;
}

export function startSynthesis(id: string): Synthesis {
  const root = findRoot();
  const earlier = earlierStack(root, id);
  const stack = synthesizeForReview(root, contextFor(id)).then((project) => runningStackOf(project, id));
  // Its failure is reported where it is awaited.
  stack.catch(() => {});
  enableCompileCache(compileCacheOf(root));
  return { root, stack, earlier };
}

function earlierStack(root: string, id: string): Required<Stack> | undefined {
  try {
    return runningStackOf(lastSynthesized(root), id);
  } catch {
    return undefined;
  }
}
