import { Worker } from "bullmq";
import { valkeyOptions } from "firsthop/middleware";
import { Redis } from "ioredis";
import { countWords, uncountedNoteIds } from "../server/notes.ts";
import { openWordCounts, WORD_COUNTS, type WordCountJob } from "../server/word-counts.ts";
import { onStop } from "./on-stop.ts";

const SWEEP_EVERY_MS = 5_000;

const address = valkeyOptions();
if (!address) throw new Error("VALKEY_URL is not set, so there is no queue to work on. Set it.");
const connection = new Redis({ ...address, maxRetriesPerRequest: null });
const worker = new Worker<WordCountJob>(WORD_COUNTS, (job) => countWords(job.data.noteId), {
  connection,
  // A count takes milliseconds. By default, a job caught in a Valkey restart would wait up to a minute.
  lockDuration: 3_000,
  stalledInterval: 2_000,
  runRetryDelay: 1_000,
});

let lastProblem: string | undefined;
function report(error: Error): void {
  if (error.message !== lastProblem) console.warn(`Word counts: ${error.message}`);
  lastProblem = error.message;
}
worker.on("error", report);
worker.on("failed", (_job, error) => report(error));
worker.on("completed", () => {
  lastProblem = undefined;
});

// Notes written while Valkey was away have no job.
const wordCounts = openWordCounts();
setInterval(() => {
  uncountedNoteIds().then((ids) => {
    for (const id of ids) wordCounts?.request(id);
  }, report);
}, SWEEP_EVERY_MS);

onStop(async () => {
  // BullMQ's close waits for Valkey to come back.
  if (connection.status === "ready") await worker.close();
});
console.log("Counting words");
