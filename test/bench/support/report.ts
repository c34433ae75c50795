/** A section's result is `{ targets: [{ measure, result, target, met }], figures?: [{ measure, result }], tables?: [rows], chart? }`. The manual gets the measures and results alone. */
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { REPO } from "../../support/run.ts";

const PAGE = `${REPO}/docs/performance.md`;

function table([head, ...rows]) {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

export function render({ targets, tables = [] }) {
  const verdicts = targets.map(({ measure, result, target, met }) => [
    measure,
    result,
    target,
    met ? "met" : "**missed**",
  ]);
  return [[["Measure", "Result", "Target", ""], ...verdicts], ...tables].map(table).join("\n\n");
}

function conditions({ software = [] }) {
  const machine = `${availableParallelism()} cores of ${cpus()[0].model.trim()}, ${Math.round(totalmem() / 2 ** 30)} GB`;
  return `On ${[machine, `Node ${process.versions.node}`, ...software].join(", ")}.`;
}

/** Replaces what stands between the section's two markers. */
export function publish(name, result) {
  const page = readFileSync(PAGE, "utf8");
  const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [from, to] = [page.indexOf(open), page.indexOf(close)];
  if (from < 0 || to < from) throw new Error(`${PAGE} lacks ${open} and ${close}. Put them back.`);
  const rows = [...result.targets, ...(result.figures ?? [])].map(({ measure, result }) => [measure, result]);
  const figures = `${open}\n${table([[`\`${name}\``, "Result"], ...rows])}\n\n${conditions(result)}\n`;
  writeFileSync(PAGE, page.slice(0, from) + figures + page.slice(to));
  if (result.chart) writeFileSync(`${REPO}/docs/performance.svg`, result.chart);
}
