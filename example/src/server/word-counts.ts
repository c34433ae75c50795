import { Queue } from "bullmq";
import { valkeyOptions } from "firsthop/middleware";
import { Redis } from "ioredis";

export const WORD_COUNTS = "word-counts";

export interface WordCountJob {
  noteId: string;
}

/** BullMQ waits for a connection, so jobs are added only while there is one: none pile up in memory. */
export function openWordCounts() {
  const address = valkeyOptions();
  if (!address) return undefined;
  const connection = new Redis({ ...address, maxRetriesPerRequest: 0, socketTimeout: 2_000 });
  const queue = new Queue<WordCountJob>(WORD_COUNTS, {
    connection,
    defaultJobOptions: {
      attempts: 5,
      backoff: { type: "exponential", delay: 1_000 },
      removeOnComplete: true,
      removeOnFail: true,
    },
  });
  // The limiter already reports an outage, once.
  queue.on("error", () => {});

  return {
    /** Never waits or fails: the worker later sweeps up any note whose job was lost. */
    request(noteId: string): void {
      if (connection.status !== "ready") return;
      queue.add("count", { noteId }, { jobId: `note-${noteId}` }).catch(() => {});
    },
  };
}
