/** A webhook and a heartbeat's service, for a deployment's alerts. */
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** The URLs' secret part. */
export const TOKEN = "token-5f1c9e2ab7d04c63";

export async function startReceiver(host) {
  const receiver = { messages: [], heartbeats: [], status: 200 };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (request.url.startsWith("/beat/")) receiver.heartbeats.push(Date.now());
    else if (receiver.status !== 200) response.statusCode = receiver.status;
    else receiver.messages.push({ ...JSON.parse(body), at: Date.now() });
    response.end();
  });
  await once(server.listen(0, host), "listening");
  const origin = `http://${host}:${server.address().port}`;
  return Object.assign(receiver, {
    origin,
    secrets: { TF_VAR_ALERT_URL: `${origin}/hook/${TOKEN}`, TF_VAR_HEARTBEAT_URL: `${origin}/beat/${TOKEN}` },
    /** Each message so far as "firing down:postgres", or "event". */
    summary: () =>
      receiver.messages.map(({ state, check, subject }) =>
        check ? `${state} ${check}${subject ? `:${subject}` : ""}` : state,
      ),
    stop: () => server.close(),
  });
}

export const ALERTS = { webhookSecret: "ALERT_URL", heartbeatSecret: "HEARTBEAT_URL" };
