import { findRoot } from "../../project/app.ts";
import { stackOf, synthesizeForReview } from "../../project/project.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { stackAt } from "./base.ts";
import { compareWithBase } from "./compare.ts";
import { hasChanges, renderReview } from "./render.ts";
import { reviewOf } from "./review.ts";

export async function plan(id: string, options: OutputOptions & { readonly base?: string }): Promise<void> {
  const { base } = options;
  const root = findRoot();
  const stack = stackOf(await synthesizeForReview(root), id);
  // Loaded here, because a comparison with a base needs no Docker client.
  const comparison =
    base === undefined
      ? await (await import("./host.ts")).compareWithHost(stack)
      : compareWithBase(stack, await stackAt(root, base, id));
  const review = { ...reviewOf(stack, comparison), base };
  const markdown = renderReview(review);
  report(options, {
    data: { ...review, markdown },
    text: markdown,
    found: hasChanges(review) || review.findings.length > 0,
  });
}
