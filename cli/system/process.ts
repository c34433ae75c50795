import { type SpawnOptions, spawn } from "node:child_process";
import { Failure } from "../terminal/failure.ts";

export interface Outcome {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

export function cannotRun(program: string, error: Error): Failure {
  return new Failure(`${program} could not be run (${error.message}). Install it, or put it on PATH.`);
}

/** Runs a program to its end. A program that fails is an outcome; one that is missing is a failure. */
export function run(program: string, args: readonly string[], options: SpawnOptions = {}): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream]?.setEncoding("utf8").on("data", (text: string) => {
        output[stream] += text;
      });
    }
    child.on("error", (error) => reject(cannotRun(program, error)));
    child.on("close", (code) => resolve({ code: code ?? 1, ...output }));
  });
}
