export interface Check {
  readonly name: string;
  readonly status: "ok" | "warning" | "failed";
  /** What was found and, unless all is well, the fix. */
  readonly detail: string;
}

/** Passes with `fine` if there are no faults. */
export function verdict(name: string, faults: readonly string[], fine: string): Check {
  return faults.length > 0
    ? { name, status: "failed", detail: faults.join("\n") }
    : { name, status: "ok", detail: fine };
}
