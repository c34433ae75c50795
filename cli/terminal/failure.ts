/** A fault that the user can act on. It is printed without a stack trace. */
export class Failure extends Error {}

/** A fault that came midway, with a sentence on how it left the site. */
export class Unfinished extends Failure {
  readonly servingStatus: string;

  constructor(cause: string, servingStatus: string) {
    super(cause);
    this.servingStatus = servingStatus;
  }
}

interface EngineError {
  readonly statusCode?: number;
  readonly reason?: string;
  readonly json?: { readonly message?: string } | null;
}

/** Without a stack trace, to be part of another message. */
export function reasonOf(error: unknown): string {
  return engineRefusal(error) ?? (error as Error).message;
}

function engineRefusal(error: unknown): string | undefined {
  const { statusCode, json, reason } = (error ?? {}) as EngineError;
  if (statusCode !== 404 && statusCode !== 409) return undefined;
  const said = json?.message ?? reason ?? (error as Error).message;
  return `The host is not as this command expected (${said}). If it was changed meanwhile, run the command again; "firsthop drift" shows what differs.`;
}

export function describeError(error: unknown): string {
  if (error instanceof Failure) return error.message;
  if ((error as NodeJS.ErrnoException | undefined)?.code === "ERR_MODULE_NOT_FOUND") {
    return `${(error as Error).message}. Run "firsthop doctor" to see what to install.`;
  }
  return engineRefusal(error) ?? (error instanceof Error ? (error.stack ?? error.message) : String(error));
}
