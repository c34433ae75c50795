import { LimiterError } from "../errors.ts";
import { badBody, tooLarge } from "../responses.ts";
import { isRecord } from "../settings/shapes.ts";
import type { Endpoint } from "./endpoints.ts";

export const MAX_BODY_BYTES = 64 * 1024;

/** How deep lists and objects may nest in the field that names the account, on the app's own routes. */
export const MAX_NESTING = 8;

const JSON_TYPE = /^application\/([a-z0-9.+-]*\+)?json/i;
const FORM_TYPE = /application\/x-www-form-urlencoded|multipart\/form-data/i;

export type Fields = Readonly<Record<string, unknown>>;

/** The body as Better Auth will parse it, or a refusal. The request's own body is left unread. */
export async function readFields(request: Request, endpoint: Endpoint): Promise<Fields | Response> {
  if (Number(request.headers.get("content-length")) > MAX_BODY_BYTES) return tooLarge(MAX_BODY_BYTES);
  if (endpoint.custom && isTranscoded(request.headers)) {
    return badBody("The request body must be uncompressed UTF-8.");
  }
  if (request.bodyUsed) {
    throw new LimiterError(
      "BODY_ALREADY_READ",
      "A credential request's body was read before the limiter saw it, so its account is unknown.",
      "Put the limiter ahead of whatever reads the body.",
    );
  }
  const bytes = await readCapped(request.clone()).catch(() => badBody("The request body could not be read."));
  if (bytes instanceof Response) return bytes;

  const type = request.headers.get("content-type") ?? "";
  const json = parseJson(bytes);
  if (endpoint.custom && endpoint.field && nestsDeeperThan(MAX_NESTING, json?.[endpoint.field])) {
    return badBody(`The request body's ${endpoint.field} is nested more than ${MAX_NESTING} deep.`);
  }
  if (JSON_TYPE.test(type) || !FORM_TYPE.test(type)) return json ?? {};
  const form = await new Response(bytes, { headers: { "content-type": type } })
    .formData()
    .catch(() => undefined);
  // The app's own handler might take the first duplicate, or parse JSON whatever the type says.
  if (endpoint.custom && endpoint.field) {
    const named = new Set<unknown>(form?.getAll(endpoint.field));
    if (json && endpoint.field in json) named.add(json[endpoint.field]);
    if (named.size > 1) return badBody(`The request body gives more than one ${endpoint.field}.`);
  }
  return { ...json, ...Object.fromEntries(form ?? []) };
}

function nestsDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((inner) => nestsDeeperThan(depth - 1, inner));
}

/** Express's parsers undo compression and other charsets, which would hide the account from this one. */
function isTranscoded(headers: Headers): boolean {
  const encoding = headers.get("content-encoding")?.toLowerCase() ?? "identity";
  const charsets = (headers.get("content-type") ?? "").match(/charset\s*=[^;]*/gi) ?? [];
  return encoding !== "identity" || charsets.some((charset) => !/=\s*"?utf-?8"?\s*$/i.test(charset));
}

async function readCapped(copy: Request): Promise<Buffer<ArrayBuffer> | Response> {
  const chunks: Uint8Array[] = [];
  const reader = copy.body?.getReader();
  let size = 0;
  for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
    size += next.value.byteLength;
    if (size > MAX_BODY_BYTES) {
      // Not awaited: cancelling a clone settles only when the original is cancelled too.
      reader?.cancel().catch(() => {});
      return tooLarge(MAX_BODY_BYTES);
    }
    chunks.push(next.value);
  }
  return Buffer.concat(chunks);
}

function parseJson(bytes: Uint8Array): Fields | undefined {
  try {
    // Node's `Request.json()` drops a byte order mark twice, and TextDecoder once.
    const parsed: unknown = JSON.parse(new TextDecoder().decode(bytes).replace(/^\uFEFF+/, ""));
    return isRecord(parsed) ? parsed : undefined;
  } catch {
    return undefined;
  }
}
