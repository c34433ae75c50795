/** Requests to the webhook and the heartbeat. Their URLs are secrets, so no error here quotes one. */
import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { Format } from "../health/config.ts";
import { formatFor, type Message, requestFor } from "./messages.ts";

const TIMEOUT_MS = 10_000;

export class Undelivered extends Error {
  /** The receiver will never take this message, whatever it does with the next. */
  readonly isFinal: boolean;

  constructor(reason: string, isFinal = false) {
    super(reason);
    this.isFinal = isFinal;
  }
}

export async function post(address: string, format: Format | undefined, message: Message): Promise<void> {
  const url = parsed(address);
  const { headers, body } = requestFor(format ?? formatFor(url), message);
  await send(url, "POST", headers, body);
}

export async function beat(address: string): Promise<void> {
  await send(parsed(address), "GET");
}

function parsed(address: string): URL {
  const url = URL.parse(address);
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new Undelivered("its secret is not an http:// or https:// URL");
}

/** Node verifies the certificate, and sends a user and a password in the URL as basic authentication. */
async function send(url: URL, method: string, headers = {}, body?: string): Promise<void> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const options = { method, headers: { "user-agent": "firsthop", ...headers }, agent: false, signal };
  let response: IncomingMessage;
  try {
    [response] = await once(
      (url.protocol === "https:" ? https : http).request(url, options).end(body),
      "response",
    );
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new Undelivered(
      signal.aborted
        ? `it did not answer within ${TIMEOUT_MS / 1000} s`
        : `the connection failed with ${code}`,
    );
  }
  response.on("error", () => {}).resume();
  const status = Number(response.statusCode);
  if (status >= 300) throw new Undelivered(`it answered ${status}`, status === 400 || status === 413);
}
