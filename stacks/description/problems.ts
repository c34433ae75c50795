import type { z } from "zod";

export interface Problem {
  readonly path: string;
  /** The value, what is wrong with it, and the fix. */
  readonly message: string;
}

export class DescriptionError extends Error {
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    const count = problems.length === 1 ? "1 problem" : `${problems.length} problems`;
    super(`The description has ${count}:\n${listProblems(problems)}`);
    this.name = "DescriptionError";
    this.problems = problems;
  }
}

export function listProblems(problems: readonly Problem[]): string {
  return problems.map(({ path, message }) => `  ${path}: ${message}`).join("\n");
}

type Issue = z.core.$ZodIssue;

export function problemsOf(issues: readonly Issue[], above: readonly PropertyKey[] = []): Problem[] {
  return issues.flatMap((issue) => {
    const keys = [...above, ...issue.path];
    const path = keys.join(".");
    switch (issue.code) {
      case "unrecognized_keys":
        return issue.keys.map((key) => ({ path: [...keys, key].join("."), message: issue.message }));
      case "invalid_key":
        return problemsOf(issue.issues, keys);
      case "invalid_union": {
        const meant = issue.errors.find((branch) => !branch.every(isWrongKind));
        if (meant) return problemsOf(meant, keys);
        const kinds = issue.errors.flat().map(expectedKind).join(" or ");
        return [{ path, message: `${show(issue.input)} is not allowed here. Use ${kinds}.` }];
      }
      default:
        return [{ path, message: `${show(issue.input)} ${issue.message}` }];
    }
  });
}

/** Words for the issues that the schema gives none of its own. */
export function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "unrecognized_keys") {
    const known = Object.keys((issue.inst as z.ZodObject).shape);
    return `There is no such setting. Remove it, or use one of: ${known.join(", ")}.`;
  }
  if (issue.code === "invalid_type" || issue.code === "invalid_value") {
    return `is not allowed here. Use ${expectedKind(issue as Issue)}.`;
  }
  return undefined;
}

function isWrongKind(issue: Issue): boolean {
  return issue.path.length === 0 && (issue.code === "invalid_type" || issue.code === "invalid_value");
}

function expectedKind(issue: Issue): string {
  if (issue.code === "invalid_value") return issue.values.map(show).join(" or ");
  const kind = issue.code === "invalid_type" ? issue.expected.replace("record", "object") : "value";
  return `${/^[aeiou]/.test(kind) ? "an" : "a"} ${kind}`;
}

function show(value: unknown): string {
  if (value === undefined) return "A missing value";
  const shown =
    typeof value === "string" || typeof value === "object" ? JSON.stringify(value) : String(value);
  // A URL in the wrong place may hold a password.
  const safe = shown.replace(/(:\/\/[^:/@]*:)[^@]*@/g, "$1***@");
  return safe.length > 100 ? `${safe.slice(0, 100)}…` : safe;
}
