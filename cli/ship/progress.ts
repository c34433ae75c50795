/** What a deploy tells its user. With --json, each of these is one line. */
import type { Review } from "../review/plan/render.ts";

export type Progress =
  | { readonly event: "warning" | "notice" | "terraform"; readonly text: string }
  | ({ readonly event: "plan"; readonly summary: readonly string[] } & Review)
  | { readonly event: "started"; readonly stage: string }
  | { readonly event: "ended"; readonly stage: string; readonly seconds: number; readonly ok: boolean }
  | { readonly event: "output"; readonly stage?: string; readonly text: string; readonly isRoutine: boolean }
  | { readonly event: "done"; readonly text: string; readonly changed: boolean; readonly seconds: number }
  | { readonly event: "failed"; readonly error: string; readonly serving?: string };

export type Tell = (progress: Progress) => void;

/** Tells that a stage has started, and returns what ends it. */
export function startStage(tell: Tell, stage: string, started = performance.now()): (ok: boolean) => void {
  tell({ event: "started", stage });
  return (ok) => tell({ event: "ended", stage, seconds: secondsSince(started), ok });
}

export function secondsSince(started: number): number {
  return Math.round((performance.now() - started) / 100) / 10;
}
