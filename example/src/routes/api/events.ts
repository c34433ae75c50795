import { createFileRoute } from "@tanstack/react-router";
import { stopping } from "../../server/stopping.ts";

/** One event at once, then one a second, until the client leaves or the server stops. */
function ticks(): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  let release: () => void;
  return new ReadableStream({
    start(stream) {
      let tick = 0;
      const send = () => {
        // A client that has stopped reading misses ticks; they do not queue up here.
        if (stream.desiredSize)
          stream.enqueue(encoder.encode(`data: ${JSON.stringify({ tick: tick++ })}\n\n`));
      };
      const timer = setInterval(send, 1_000);
      const end = () => {
        release();
        stream.close();
      };
      release = () => {
        clearInterval(timer);
        stopping.signal.removeEventListener("abort", end);
      };
      stopping.signal.addEventListener("abort", end);
      send();
    },
    cancel: () => release(),
  });
}

export const Route = createFileRoute("/api/events")({
  server: {
    handlers: {
      GET: () =>
        new Response(ticks(), {
          headers: { "content-type": "text/event-stream", "cache-control": "no-store" },
        }),
    },
  },
});
