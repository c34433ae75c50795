/**
 * The deploy's process as Terraform sees it, on loopback. `/<stack>` is Terraform's `http` backend, and
 * `/<stack>/<step>` runs a step. This file imports little, so that the background process listens at once.
 */
import { hash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { type ProcessAddress, USER } from "../../stacks/state/process-address.ts";
import { describeError } from "../terminal/failure.ts";

// An import of node:http also loads all of fetch, which takes a tenth of a second.
const { createServer } = process.getBuiltinModule("node:http");

export interface StepRequest {
  readonly name: string;
  /** Its process ID. */
  readonly terraform: number;
  /** The provisioner's environment, which has the step's input. */
  readonly variables: Readonly<Record<string, string | undefined>>;
  /** Aborts if the provisioner ends first. */
  readonly signal: AbortSignal;
  /** Adds to Terraform's output. */
  print(text: string): void;
}

/** What Terraform sends with LOCK and UNLOCK. */
export interface LockInfo {
  readonly ID: string;
  readonly Operation: string;
}

export interface Handlers {
  /** Empty where nothing was deployed. */
  readState(stack: string): Promise<string>;
  saveState(stack: string, state: string, lockId: string | null): Promise<void>;
  /** Says whether it succeeded. */
  runStep(stack: string, step: StepRequest): Promise<boolean>;
  lock?(stack: string, info: LockInfo, signal: AbortSignal): Promise<void>;
  unlock?(stack: string, info: LockInfo): Promise<void>;
}

/** Port 0 takes any. */
export async function listen(
  { port, password }: ProcessAddress,
  handlers: () => Promise<Handlers>,
): Promise<{ server: Server; address: ProcessAddress }> {
  const digest = (header = "") => hash("sha256", header, "buffer");
  const expected = digest(`Basic ${Buffer.from(`${USER}:${password}`).toString("base64")}`);
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    if (!timingSafeEqual(digest(request.headers.authorization), expected))
      return void response.writeHead(401).end();
    handlers()
      .then((each) => answer(each, request, response))
      .catch((error) => refuse(response, error));
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return { server, address: { port: (server.address() as AddressInfo).port, password } };
}

async function answer(
  handlers: Handlers,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<unknown> {
  const { pathname, searchParams } = new URL(request.url ?? "", "http://localhost");
  const [, stack = "", name] = pathname.split("/");
  const gone = new AbortController();
  response.on("close", () => gone.abort());
  const body = await text(request);
  if (name) {
    const send = (message: object) => response.write(`${JSON.stringify(message)}\n`);
    const print = (text: string) => send({ text });
    const step = { ...JSON.parse(body), name, signal: gone.signal, print };
    const succeeded = await handlers.runStep(stack, step).catch((error) => void print(describeError(error)));
    send({ exitCode: succeeded ? 0 : 1 });
    return response.end();
  }
  if (request.method === "GET") {
    const state = await handlers.readState(stack);
    return response.writeHead(state ? 200 : 204).end(state);
  }
  if (request.method === "POST") await handlers.saveState(stack, body, searchParams.get("ID"));
  if (request.method === "LOCK") await handlers.lock?.(stack, JSON.parse(body), gone.signal);
  if (request.method === "UNLOCK") await handlers.unlock?.(stack, JSON.parse(body));
  return response.end();
}

/** Terraform prints neither the body nor the reason of a failed answer. It does print a redirect that it cannot follow. */
function refuse(response: ServerResponse, error: unknown): void {
  const message = describeError(error)
    .replaceAll('"', "'")
    .replace(/[^ -~]+|[?#%]/g, " ");
  if (response.headersSent) response.end();
  else response.writeHead(302, { Location: `firsthop: ${message}` }).end();
}
