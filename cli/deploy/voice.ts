/** How a step speaks. Under `firsthop deploy`, each line says what kind it is, so that the command can sort them. */
export const FRAMED_VARIABLE = "FIRSTHOP_FRAMED";

/** From here on the new release may have the traffic, so a deploy is better finished than interrupted. */
export const SWITCH_STAGE = "Switch the routes";

const VOICES = ["say", "routine", "stage", "failure"] as const;
export type Voice = (typeof VOICES)[number];

const LAST_LINES = 3;

const print = console.log;
const isFramed = process.env[FRAMED_VARIABLE] === "1";

export function speak(voice: Voice, text: string): void {
  print(isFramed ? text.replace(/^/gm, `firsthop:${voice} `) : text);
}

/** Ends the stage that the step is in, and begins another. */
export function announce(stage: string): void {
  if (isFramed) speak("stage", stage);
}

/** A line with no frame comes from a crash, or from a user's own provisioner. */
export function hearLine(line: string): { voice: Voice; text: string } {
  const voice = VOICES.find((each) => `${line} `.startsWith(`firsthop:${each} `));
  if (voice) return { voice, text: line.slice(`firsthop:${voice} `.length) };
  return { voice: line.startsWith("Executing: [") ? "routine" : "say", text: line };
}

/** A program's output, of which only the end is worth a place among a deploy's few lines. */
export function sayLast(output: string): void {
  const lines = output.split("\n").filter((line) => line.trim());
  for (const [index, line] of lines.entries())
    console[index < lines.length - LAST_LINES ? "info" : "log"](line);
}
