import type { ServerResponse } from "node:http";
import type { Attempt } from "../credentials/attempt.ts";
import { needsBody, outcomeOf } from "../credentials/outcome.ts";

type Method = (...args: unknown[]) => unknown;

/** Settles the attempt by what the app answers, before the client can have read that. */
export function watchOutgoing(outgoing: ServerResponse, attempt: Attempt): void {
  /** The first piece of the body, where the app gives that before the head. */
  let body: string | undefined;
  const settle = (status: number) => {
    const type = String(outgoing.getHeader("content-type") ?? "");
    const setsCookie = outgoing.hasHeader("set-cookie");
    return attempt.settle(outcomeOf(attempt.endpoint, { status, type, setsCookie, body }));
  };

  // Every way of answering passes through `writeHead`, the last moment at which a cookie can be added.
  const writeHead = outgoing.writeHead as (...args: unknown[]) => ServerResponse;
  outgoing.writeHead = (status: number, ...rest: unknown[]) => {
    // Headers passed to writeHead replace those set earlier, so they go in before the cookie.
    const given = headerPairs(rest.find((argument) => typeof argument === "object"));
    for (const [name] of given) outgoing.removeHeader(name);
    for (const [name, value] of given) outgoing.appendHeader(name, value);
    const awaitsBody = status >= 400 && needsBody(attempt.endpoint, status) && !outgoing.destroyed;
    const cookie = awaitsBody ? undefined : settle(status).cookie;
    if (cookie) outgoing.appendHeader("Set-Cookie", cookie);
    return writeHead.call(outgoing, status, ...rest.filter((argument) => typeof argument === "string"));
  };

  // Errors are short, and come in one piece.
  for (const name of ["write", "end"] as const) {
    const send = outgoing[name] as Method;
    (outgoing[name] as Method) = (chunk, ...rest) => {
      const status = outgoing.statusCode;
      if (needsBody(attempt.endpoint, status))
        body ??= chunk instanceof Uint8Array ? new TextDecoder().decode(chunk) : String(chunk);
      if (status >= 400) settle(status);
      const result = send.call(outgoing, chunk, ...rest);
      // To a client that has left, Node writes no head.
      settle(status);
      return result;
    };
  }
  // An adapter may write no body to a client that has left, though the guess was checked.
  const settleUnread = () => outgoing.statusCode >= 400 && attempt.settle({ status: outgoing.statusCode });
  outgoing.once("close", settleUnread);
}

/** `writeHead` takes an object, a list of pairs, or names and values in one flat list. */
function headerPairs(headers: object | null | undefined): [string, string | string[]][] {
  if (!Array.isArray(headers)) return Object.entries(headers ?? {});
  if (Array.isArray(headers[0])) return headers;
  return headers.flatMap((name, index) =>
    index % 2 === 0 ? [[name, headers[index + 1]] as [string, string]] : [],
  );
}
