import { findRoot, stackOf, synthesizeForReview } from "../../project/project.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { stackAt } from "./base.ts";
import { compareWithBase, compareWithHost } from "./compare.ts";
import { hasChanges, renderReview } from "./render.ts";
import { reviewOf } from "./review.ts";

export async function plan(id: string, options: OutputOptions & { readonly base?: string }): Promise<void> {
  const { base } = options;
  const root = findRoot();
  const stack = stackOf(await synthesizeForReview(root), id);
  const earlier = base === undefined ? undefined : await stackAt(root, base, id);
  const comparison = earlier ? compareWithBase(stack, earlier.stack) : await compareWithHost(root, stack);
  const review = { ...reviewOf(stack, comparison), base, repinned: earlier?.repinned };
  const markdown = renderReview(review);
  report(options, {
    data: { ...review, markdown },
    text: markdown,
    found: hasChanges(review) || review.findings.length > 0,
  });
}
