/** A response that is dropped unread says nothing, and its slot would be renewed for ever. */
const dropped = new FinalizationRegistry<() => unknown>((release) => release());

/** Calls `release` when the response's body has ended, however it does, or when the client leaves. */
export async function holdingSlots(
  { signal, method }: Request,
  release: () => Promise<void>,
  next: () => Response | Promise<Response>,
): Promise<Response> {
  if (signal.aborted) void release();
  else signal.addEventListener("abort", release, { once: true });
  let isStreaming = false;
  try {
    const response = await next();
    if (!response.body || method === "HEAD") return response;
    const watched = new Response(untilItEnds(response.body, release), response);
    isStreaming = true;
    return watched;
  } finally {
    if (!isStreaming) await release();
  }
}

function untilItEnds(
  body: ReadableStream<Uint8Array>,
  release: () => Promise<void>,
): ReadableStream<Uint8Array> {
  const reader = body.getReader();
  const watched = new ReadableStream<Uint8Array>(
    {
      async pull(stream) {
        const { done, value } = await reader.read().catch(async (error) => {
          await release();
          throw error;
        });
        if (!done) return stream.enqueue(value);
        // Before the client learns of the end, and sends its next request.
        await release();
        stream.close();
      },
      cancel: async (reason) => void (await Promise.all([release(), reader.cancel(reason)])),
    },
    { highWaterMark: 0 },
  );
  dropped.register(watched, release);
  return watched;
}
