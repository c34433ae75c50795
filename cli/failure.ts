/** A fault that the user can act on. It is printed without a stack trace. */
export class Failure extends Error {}

export function describeError(error: unknown): string {
  if (error instanceof Failure) return error.message;
  return error instanceof Error ? (error.stack ?? error.message) : String(error);
}
