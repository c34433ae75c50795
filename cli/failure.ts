/** A fault that the user can act on. It is printed without a stack trace. */
export class Failure extends Error {}

export function describeError(error: unknown): string {
  if (error instanceof Failure) return error.message;
  if ((error as NodeJS.ErrnoException | undefined)?.code === "ERR_MODULE_NOT_FOUND") {
    return `${(error as Error).message}. Run "firsthop doctor" to see what to install.`;
  }
  return error instanceof Error ? (error.stack ?? error.message) : String(error);
}
