import { needsBody, type Outcome, outcomeOf } from "./credentials/outcome.ts";
import type { Admission } from "./gate.ts";
import { withHeaders } from "./responses.ts";
import { isRecord } from "./settings/shapes.ts";

/** Settles an admitted request by the app's response, and adds the limiter's headers to that. */
export async function watchResponse(
  { attempt, headers = [] }: Admission,
  next: () => Response | Promise<Response>,
): Promise<Response> {
  if (!attempt) return withHeaders(await next(), headers);
  let response: Response;
  try {
    response = await next();
  } catch (thrown) {
    await attempt.settle(outcomeOfThrown(thrown)).recorded;
    throw thrown;
  }
  const { status } = response;
  const type = response.headers.get("content-type") ?? "";
  const isRead = needsBody(attempt.endpoint, status) && type.includes("json") && !response.bodyUsed;
  const body = isRead ? await textOf(response) : undefined;
  const setsCookie = response.headers.has("set-cookie");
  const { cookie, recorded } = attempt.settle(
    outcomeOf(attempt.endpoint, { status, type, setsCookie, body }),
  );
  await recorded;
  return withHeaders(response, cookie ? [...headers, ["Set-Cookie", cookie]] : headers);
}

/** Several frameworks let a handler throw its 401 or its redirect, as a Response or as an error with a status. */
function outcomeOfThrown(thrown: unknown): Outcome {
  const { statusCode, status, body } = isRecord(thrown) ? thrown : {};
  const given = Number(statusCode ?? status);
  return { status: given >= 300 ? given : 500, code: isRecord(body) ? body.code : undefined };
}

function textOf(response: Response): Promise<string | undefined> {
  return response
    .clone()
    .text()
    .catch(() => undefined);
}
