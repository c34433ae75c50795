/** Terraform's machine-readable output, as far as firsthop reads it. */
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { cannotRun } from "../../system/process.ts";
import { type Place, unattended } from "./run.ts";
import { terraformBinary } from "./state.ts";

export interface Diagnostic {
  readonly severity: "error" | "warning";
  readonly summary: string;
  readonly detail?: string;
  readonly address?: string;
}

export interface TerraformEvent {
  readonly type: string;
  /** The line that Terraform would have printed. */
  readonly "@message": string;
  readonly diagnostic?: Diagnostic;
  readonly change?: { readonly resource: { readonly addr: string }; readonly action: string };
  readonly hook?: {
    readonly resource: { readonly addr: string };
    readonly action?: string;
    readonly output?: string;
  };
}

export interface Ending {
  readonly code: number;
  readonly errors: readonly Diagnostic[];
}

export interface TerraformRun {
  readonly ended: Promise<Ending>;
  /** As Ctrl-C would: Terraform ends its steps, lets the provider finish, and saves the state. */
  interrupt(): void;
}

/** In a process group of its own, so that a terminal's Ctrl-C reaches it only through `interrupt`. */
export function startTerraform(
  place: Place,
  [command = "", ...args]: readonly string[],
  onEvent: (event: TerraformEvent) => void,
): TerraformRun {
  const child = spawn(terraformBinary(), [command, "-json", ...args], {
    ...unattended(place),
    detached: true,
    stdio: ["ignore", "pipe", "pipe"],
  });
  const errors: Diagnostic[] = [];
  const plain: string[] = [];
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      const event = parse(line);
      if (!event) return plain.push(line);
      if (event.diagnostic?.severity === "error") errors.push(event.diagnostic);
      return onEvent(event);
    });
  }
  const ended = new Promise<Ending>((resolve, reject) => {
    child.on("error", (error) => reject(cannotRun(terraformBinary(), error)));
    child.on("close", (code, signal) => {
      const summary = `${terraformBinary()} ${command} ended with ${code ?? signal}`;
      const unexplained: Diagnostic = { severity: "error", summary, detail: plain.join("\n").trim() };
      resolve({ code: code ?? 1, errors: errors.length > 0 ? errors : [unexplained] });
    });
  });
  return { ended, interrupt: () => child.kill("SIGINT") };
}

/** A crash, and a fault in the flags, come as plain text. */
function parse(line: string): TerraformEvent | undefined {
  try {
    const event = JSON.parse(line);
    return event?.type ? event : undefined;
  } catch {
    return undefined;
  }
}
