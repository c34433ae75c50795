import { describe, expect, test } from "vitest";
import { bridgeOf } from "../../middleware/bridge.ts";
import { count, inTurn, nthIp, request, SIGN_IN, setUp, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const MINUTE = 60_000;
const ANN = "ann@x.test";
const cookieOf = (response) => response.headers.get("set-cookie")?.split(";")[0];

describe.each(["memory", "Valkey"])("in %s", (store) => {
  /** Every attempt comes from a new address. */
  async function setUpAccounts({ env, ...options } = {}) {
    const app = await setUp({
      env: { ...env, VALKEY_URL: store === "Valkey" ? valkey.url : "" },
      ...options,
    });
    let clients = 0;
    const attempt = (answer, { email = ANN, cookie = "", path = SIGN_IN } = {}) =>
      app.send(path, { ip: nthIp(clients++), json: { email }, headers: { cookie } }, answer);
    const statuses = (times, ...args) => inTurn(times, async () => (await attempt(...args)).status);
    return { ...app, attempt, statuses };
  }
  const lockOnly = { credentialAccount: { limit: 1000, window: "1s" } };

  test("stuffing from 50 addresses stops at the account's limit, while the owner's browser signs in", async () => {
    const { attempt, statuses, advance } = await setUpAccounts();
    const cookie = cookieOf(await attempt(200));
    advance(15 * MINUTE);
    expect(await statuses(50, 401)).toEqual([...Array(10).fill(401), ...Array(40).fill(429)]);
    expect((await attempt(200, { cookie })).status).toBe(200);
    expect((await attempt(200)).status).toBe(429);
  });

  test("the lock doubles up to its cap, and success clears it", async () => {
    const { attempt, statuses, advance } = await setUpAccounts({ limits: lockOnly });
    await statuses(9, 401);
    const locks = await inTurn(8, async () => {
      expect((await attempt(401)).status).toBe(401);
      const seconds = Number((await attempt(200)).headers.get("retry-after"));
      advance(seconds * 1000);
      return seconds / 60;
    });
    expect(locks).toEqual([1, 2, 4, 8, 16, 32, 60, 60]);
    await attempt(200);
    expect(count(await statuses(12, 401), 401)).toBe(10);
  });

  test.each([302, 403, 500])("%i is neither a failure nor a success", async (answer) => {
    const { attempt, statuses } = await setUpAccounts({ limits: lockOnly });
    await statuses(9, 401);
    expect(cookieOf(await attempt(answer))).toBeUndefined();
    expect(await statuses(2, 401)).toEqual([401, 429]);
  });

  test("a thrown 401 is a failure", async () => {
    const { limiter, attempt } = await setUpAccounts({ limits: { lockout: { after: 1 } } });
    const thrown = new Response(null, { status: 401 });
    await expect(
      limiter.handle(request(SIGN_IN, { json: { email: ANN } }), () => Promise.reject(thrown)),
    ).rejects.toBe(thrown);
    expect((await attempt(200)).status).toBe(429);
  });

  test("a stolen device cookie has one budget, which signing in again does not renew", async () => {
    const { attempt, statuses } = await setUpAccounts();
    const first = cookieOf(await attempt(200));
    const renewed = cookieOf(await attempt(200, { cookie: first }));
    expect(count(await statuses(20, 401, { cookie: first }), 401)).toBe(9);
    expect((await attempt(200, { cookie: renewed })).status).toBe(429);
    expect((await attempt(200)).status).toBe(200);
  });

  test("another account's cookie, an altered one and an expired one count as none", async () => {
    const { attempt, statuses, advance } = await setUpAccounts();
    const expired = cookieOf(await attempt(200));
    advance(366 * 24 * 60 * MINUTE);
    const mallory = cookieOf(await attempt(200, { email: "mallory@x.test" }));
    const genuine = cookieOf(await attempt(200));
    await statuses(10, 401);
    const [version, device, expiry, signature] = genuine.split(".");
    const altered = [
      [version, "A".repeat(16), expiry, signature],
      [version, device, "zzzzzz", signature],
    ].map((parts) => parts.join("."));
    for (const cookie of [expired, mallory, ...altered, "firsthop_device=%;=;~"]) {
      expect((await attempt(200, { cookie })).status, cookie).toBe(429);
    }
    expect((await attempt(200, { cookie: `firsthop_device=junk; ${genuine}` })).status).toBe(200);
  });

  test("one browser is known to several accounts", async () => {
    const { attempt, statuses } = await setUpAccounts();
    const cookie = cookieOf(
      await attempt(200, { email: "bob@x.test", cookie: cookieOf(await attempt(200)) }),
    );
    await statuses(10, 401);
    expect((await attempt(200, { cookie })).status).toBe(200);
  });

  test.each([
    "/sign-up/email",
    "/request-password-reset",
    "/sign-in/magic-link",
    "/email-otp/send-verification-otp",
  ])("a 200 from %s, which a stranger can get, earns no cookie and clears no lock", async (path) => {
    const { attempt, statuses } = await setUpAccounts({ limits: lockOnly });
    await statuses(9, 401);
    expect(cookieOf(await attempt(200, { path: `/api/auth${path}` }))).toBeUndefined();
    expect(await statuses(2, 401)).toEqual([401, 429]);
  });

  test.each([
    ["POST", "/API/auth/sign-in/email"],
    ["POST", "/api/auth/sign-in/email;x"],
    ["POST", "/page/..%2Fapi/auth/sign-in/email"],
    ["PUT", SIGN_IN],
  ])("a catch-all page's 200 to %s %s does not pass for a sign-in", async (method, path) => {
    const { send, statuses } = await setUpAccounts({ limits: lockOnly });
    await statuses(9, 401);
    expect(cookieOf(await send(path, { method, json: { email: ANN } }))).toBeUndefined();
    expect(await statuses(2, 401)).toEqual([401, 429]);
  });

  test("recovery works while sign-in is locked, and completing it earns the cookie", async () => {
    const { limiter, attempt, statuses } = await setUpAccounts();
    bridgeOf(limiter).resolveAccountsWith(async () => ({ email: ANN }));
    await statuses(12, 401);
    expect(count(await statuses(12, 200, { path: "/api/auth/request-password-reset" }), 200)).toBe(10);
    expect(cookieOf(await attempt(400, { path: "/api/auth/reset-password" }))).toBeUndefined();
    const cookie = cookieOf(await attempt(200, { path: "/api/auth/reset-password" }));
    expect([(await attempt(200)).status, (await attempt(200, { cookie })).status]).toEqual([429, 200]);
  });

  test("a locked account's 429 is like any other", async () => {
    const { attempt, statuses, send } = await setUpAccounts({
      limits: { ...lockOnly, writeIp: { limit: 1, window: "1m" } },
    });
    await statuses(10, 401);
    await send();
    const whole = async (response) => [response.status, [...response.headers], await response.text()];
    expect(await whole(await attempt(200))).toEqual(await whole(await send()));
  });

  test("a shadow lockout reports and lets the attempt through", async () => {
    const { statuses, eventsOf } = await setUpAccounts({ limits: { lockout: { after: 2, shadow: true } } });
    expect(await statuses(3, 401)).toEqual([401, 401, 401]);
    expect(eventsOf("shadow-refused")).toMatchObject([{ rule: "lockout" }]);
  });

  test("behind HTTPS the cookie is host-bound and secure, and is read back", async () => {
    const { attempt, statuses } = await setUpAccounts({ env: { BETTER_AUTH_URL: "https://app.test" } });
    const response = await attempt(200);
    expect(response.headers.get("set-cookie")).toMatch(
      /^__Host-firsthop_device=v1\..*; Path=\/; HttpOnly; SameSite=Lax; Secure$/,
    );
    await statuses(10, 401);
    expect((await attempt(200, { cookie: cookieOf(response) })).status).toBe(200);
  });
});
