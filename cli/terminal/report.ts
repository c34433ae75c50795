export const EXIT = { fine: 0, failed: 1, found: 2 } as const;

export interface OutputOptions {
  readonly json?: boolean;
}

/** Prints a command's result, as JSON or for people, and sets the exit code. Progress goes to stderr. */
export function report(
  options: OutputOptions,
  result: { data: unknown; text: string; found?: boolean },
): void {
  console.log(options.json ? JSON.stringify(result.data, null, 2) : result.text);
  process.exitCode = result.found ? EXIT.found : EXIT.fine;
}
