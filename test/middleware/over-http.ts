import { expect } from "vitest";
import { count, inTurn, nthIp, SIGN_IN } from "./harness.ts";

/**
 * What every adapter and recipe must do with the default limits. The app's sign-in handler reads the JSON
 * body, echoes its email, and answers 200 if the password is "right" and 401 if not.
 */
export async function expectFullForm(origin, send = fetch) {
  let clients = 0;
  const signIn = (body, headers) =>
    send(origin + SIGN_IN, {
      method: "POST",
      headers: { "content-type": "application/json", "x-real-ip": nthIp(clients++), ...headers },
      body: JSON.stringify({ email: "ann@x.test", ...body }),
    });

  const first = await signIn({ password: "right", padding: "x".repeat(60_000) });
  expect([first.status, await first.text()]).toEqual([200, "ann@x.test"]);
  const cookie = first.headers
    .getSetCookie()
    .find((line) => line.startsWith("firsthop_device="))
    .split(";")[0];

  const guesses = await inTurn(12, async () => (await signIn({ password: "wrong" })).status);
  expect([count(guesses, 401), count(guesses, 429)]).toEqual([9, 3]);
  const refusal = await signIn({ password: "right" });
  expect(refusal.headers.get("cache-control")).toBe("no-store");
  expect(await refusal.json()).toEqual({
    error: "too_many_requests",
    message: expect.stringContaining("15 minutes"),
    retryAfter: Number(refusal.headers.get("retry-after")),
  });

  expect((await signIn({ password: "right" }, { cookie })).status).toBe(200);
  expect((await signIn({ padding: "x".repeat(70_000) })).status).toBe(413);
}
