/** Talks to the limiter in a replica, from inside its container. */
import { PassThrough } from "node:stream";
import type Docker from "dockerode";
import { readEnv } from "../../middleware/env.ts";
import {
  type Answer,
  OPERATOR_HEADER,
  OPERATOR_PATH,
  type Question,
} from "../../middleware/monitor/protocol.ts";
import { issueToken, keyedHash } from "../../middleware/signing.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { Failure } from "../terminal/failure.ts";
import { collector, exec, execOrFail, parseEnv } from "./engine/exec.ts";

const QUICK_MS = 5000;
/** Finding an account's devices walks Valkey's keys. */
const SEARCH_MS = 30_000;

export function envOf({ Config }: Docker.ContainerInspectInfo): Record<string, string | undefined> {
  return parseEnv(Config.Env);
}

/** `RATE_LIMIT_SECRET`, as the app in this running container reads it. */
export async function limiterSecret(container: Docker.Container): Promise<string> {
  const env = envOf(await container.inspect());
  const file = env.RATE_LIMIT_SECRET_FILE;
  const text = file ? await execOrFail(container, [BUSYBOX, "cat", file]) : env.RATE_LIMIT_SECRET;
  const secret = readEnv({ RATE_LIMIT_SECRET: text }, "RATE_LIMIT_SECRET");
  if (secret) return secret;
  throw new Failure("The app's container has no RATE_LIMIT_SECRET. Deploy again.");
}

/** One answer for each limiter in the replica's process. The question goes by stdin, as it may name a person. */
export async function ask(container: Docker.Container, question: Question): Promise<Answer[]> {
  const env = envOf(await container.inspect());
  const port = env.RATE_LIMIT_METRICS_PORT;
  if (!port) throw new Failure("it has no RATE_LIMIT_METRICS_PORT");
  const [secret, now] = await Promise.all([limiterSecret(container), clockOf(container)]);
  const body = JSON.stringify(question);
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const received = collector();
  // Any sooner and Node drops the request; never, and some builds of nc do not exit.
  stdout.once("data", () => stdin.end()).pipe(received.sink);
  stdin.write(
    [
      `POST ${OPERATOR_PATH} HTTP/1.0`,
      `${OPERATOR_HEADER}: ${issueToken(keyedHash(secret), "operator", now)}`,
      `Content-Length: ${Buffer.byteLength(body)}`,
      "",
      body,
    ].join("\r\n"),
  );
  const timeoutMs = question.action === "state" ? QUICK_MS : SEARCH_MS;
  const { stderr } = await exec(container, [BUSYBOX, "nc", "127.0.0.1", port], { stdin, stdout, timeoutMs });
  const [, status, reply = ""] = /^HTTP\/1\.\d (\d+).*?\r\n\r\n(.*)$/s.exec(received.text()) ?? [];
  if (status === "200" && reply.startsWith("[")) return JSON.parse(reply);
  throw new Failure(
    status
      ? `port ${port} answered ${status}: ${reply.slice(0, 100).trim()}`
      : stderr.trim() || `nothing answers on port ${port}`,
  );
}

/** A token must be recent by the host's clock, which need not agree with this machine's. */
async function clockOf(container: Docker.Container): Promise<number> {
  return Number(await execOrFail(container, [BUSYBOX, "date", "+%s"], { timeoutMs: QUICK_MS })) * 1000;
}
