/** Holds a Fetch request's body to `maxBody`. Nothing is buffered: a body of undeclared length is counted as the app reads it. */
import { lingering, tooLarge } from "../responses.ts";

const GETTERS = ["body", "bodyUsed"] as const;
const READERS = ["arrayBuffer", "blob", "bytes", "formData", "json", "text"] as const;

interface Counted {
  /** Set once the app has read past the limit. */
  refusal?: Response;
}

const counted = new WeakMap<Request, Counted>();

/** The refusal of a declared length. Any other body fails the app's read when it passes the limit. */
export function limitBody(request: Request, maxBytes: number): Response | undefined {
  const declared = request.headers.get("content-length");
  if (declared !== null) return Number(declared) > maxBytes ? tooLarge(maxBytes) : undefined;
  if (!counted.has(request)) countInPlace(request, maxBytes, {});
  return undefined;
}

/** The app may answer a failed read in any way, or throw. The client gets 413. */
export function unlessTooLarge(
  request: Request,
  next: () => Response | Promise<Response>,
): Response | Promise<Response> {
  const state = counted.get(request);
  if (!state) return next();
  return Promise.resolve()
    .then(next)
    .then(
      (response) => (state.refusal ? lingering(state.refusal) : response),
      (error) => (state.refusal ? lingering(state.refusal) : Promise.reject(error)),
    );
}

/** Frameworks keep the request that they made, and take no other from a middleware. */
function countInPlace(request: Request, maxBytes: number, state: Counted): void {
  const source = request.body;
  if (!source || source.locked) return;
  counted.set(request, state);
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  let size = 0;
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(stream) {
        reader ??= source.getReader();
        const { done, value } = await reader.read();
        if (done) return stream.close();
        size += value.byteLength;
        if (size <= maxBytes) return stream.enqueue(value);
        // Cancelling the source would close the connection before the refusal is sent.
        state.refusal = tooLarge(maxBytes);
        stream.error(
          Object.assign(new RangeError(`The request body is over ${maxBytes} bytes.`), { status: 413 }),
        );
      },
      cancel: (reason) => (reader ?? source).cancel(reason),
    },
    { highWaterMark: 0 },
  );
  const { url, method, headers, signal } = request;
  const twin = new Request(url, { method, headers, signal, body, duplex: "half" });
  const replace = (name: string, property: PropertyDescriptor) =>
    Object.defineProperty(request, name, { ...property, configurable: true });
  for (const name of GETTERS) replace(name, { get: () => twin[name] });
  for (const name of READERS) replace(name, { value: () => Reflect.get(twin, name).call(twin) });
  // Reading a clone of the twin would lock the request's own stream, which `new Request(request)` refuses.
  replace("clone", {
    value() {
      for (const name of [...GETTERS, ...READERS, "clone"]) Reflect.deleteProperty(request, name);
      const clone = request.clone();
      for (const each of [request, clone]) countInPlace(each, maxBytes, state);
      return clone;
    },
  });
  // `new Request(request)` takes the body through this.
  source.pipeThrough = (...args) => body.pipeThrough(...args);
}
