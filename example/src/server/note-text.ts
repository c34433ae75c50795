import { z } from "zod";

const MAX_NOTE_LENGTH = 2_000;

export const noteText = z
  .string('A note needs "text", as a string.')
  .trim()
  .min(1, "A note cannot be empty. Write something first.")
  .max(MAX_NOTE_LENGTH, `A note holds at most ${MAX_NOTE_LENGTH} characters. Shorten it.`)
  .refine((text) => !text.includes("\0"), "A note cannot hold the NUL character. Remove it.");
