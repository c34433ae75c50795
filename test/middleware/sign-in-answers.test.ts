/** What a 200 proves on a route with `signIn: true`. */
import express from "express";
import { describe, expect, test } from "vitest";
import { nodeLimiter } from "../../middleware/node/index.ts";
import { inTurn, nthIp, request, setUp } from "./harness.ts";
import { listening } from "./serve.ts";

const login = { method: "POST", path: "/login", limit: 100, window: "1m", account: "email", signIn: true };
const ann = { email: "ann@x.test" };

const ADAPTERS = {
  Fetch: async (limiter, body, headers) => (ip) =>
    limiter.handle(request("/login", { ip, json: ann }), () => new Response(body, { headers })),
  async Node(limiter, body, headers) {
    const app = express().use(nodeLimiter(limiter), (_, outgoing) => outgoing.set(headers).send(body));
    const { origin } = await listening(app);
    const json = { "content-type": "application/json" };
    return (ip) =>
      fetch(`${origin}/login`, {
        method: "POST",
        headers: { ...json, "x-real-ip": ip },
        body: JSON.stringify(ann),
      });
  },
};

describe.each(Object.entries(ADAPTERS))("under %s", (_, open) => {
  test.for([
    ["text/html", "<p>Wrong password</p>", "csrf=1", "unclear"],
    ["text/plain", "Wrong password", undefined, "unclear"],
    ["application/json", '{"error":"Wrong password"}', undefined, "failure"],
    ["application/json", '{"type":"failure","status":400}', undefined, "failure"],
    ["application/json", '{"token":"t","error":null,"errors":[]}', undefined, "success"],
    ["text/plain", "OK", "session=1", "success"],
  ])("%s %s with the cookie %s is taken as %s", async ([type, body, cookie, expected]) => {
    const { limiter, eventsOf } = await setUp({ limits: { routes: { login }, lockout: { after: 2 } } });
    const post = await open(limiter, body, { "content-type": type, ...(cookie && { "set-cookie": cookie }) });
    const answers = await inTurn(3, (n) => post(nthIp(n)));
    expect(await answers[0].text()).toBe(body);
    expect({
      success: answers[0].headers.getSetCookie().some((line) => line.startsWith("firsthop_device=")),
      failure: answers[2].status === 429,
      unclear: eventsOf("sign-in-unclear").length > 0,
    }).toEqual({ success: false, failure: false, unclear: false, [expected]: true });
  });
});
