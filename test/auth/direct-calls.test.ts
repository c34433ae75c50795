import { describe, expect, test } from "vitest";
import { limitRequests } from "../../middleware/start/index.ts";
import { startStores } from "./replica.ts";
import { newAddress, newEmail, PASSWORD, statuses, times, Visitor } from "./visitor.ts";

const stores = await startStores();
const app = await stores.replica();
const { api } = app.auth;

const wrong = (email = newEmail()) => ({ email, password: "a wrong guess" });
const from = (ip = newAddress()) => new Headers({ "x-real-ip": ip });
const statusOf = (call) =>
  call.then(
    () => 200,
    (error) => error.statusCode,
  );

test("a direct call and the HTTP endpoint share a budget, and refuse alike", async () => {
  const ip = newAddress();
  const overHttp = () => new Visitor(app, { ip }).signIn(newEmail());
  const direct = (extra) => api.signInEmail({ body: wrong(), headers: from(ip), ...extra });
  expect([(await overHttp()).status, await statusOf(direct()), (await overHttp()).status]).toEqual(
    times(3, 401),
  );

  const refusal = await overHttp();
  const body = {
    ...(await refusal.json()),
    retryAfter: expect.any(Number),
    message: expect.stringMatching(/^Too many/),
  };
  await expect(direct()).rejects.toMatchObject({ statusCode: 429, body });
  const response = await direct({ asResponse: true });
  expect([response.status, await response.json()]).toEqual([429, body]);
  expect([...response.headers.keys()]).toEqual([...refusal.headers.keys()]);
});

test("passing a Request does not pass for having been charged", async () => {
  const request = new Request(`${app.origin}/anywhere`, { method: "POST", headers: from() });
  expect(await statuses(4, () => api.signInEmail({ body: wrong(), request }))).toEqual([401, 401, 401, 429]);
});

test("calls with no address share one budget", async () => {
  expect(await statuses(4, () => api.signInEmail({ body: wrong(), asResponse: true }))).toEqual([
    401, 401, 401, 429,
  ]);
});

test("an HTTP call is charged once even if the server rebuilds its Request", async () => {
  const fetch = (request) => app.limiter.handle(request, () => app.auth.handler(new Request(request)));
  const visitor = new Visitor({ origin: app.origin, fetch }, { ip: newAddress() });
  expect(await statuses(4, () => visitor.signIn(newEmail()))).toEqual([401, 401, 401, 429]);
});

test("failures lock the account, and a success earns the cookie that gets past the lock", async () => {
  const locking = await stores.replica({ limits: { lockout: { after: 2 } } });
  const signIn = (body) => locking.auth.api.signInEmail({ body, headers: from(), asResponse: true });
  const { email } = await new Visitor(locking).signUp();
  const owner = new Visitor({ origin: app.origin, fetch: () => signIn({ email, password: PASSWORD }) });
  await owner.send("/");

  expect(await statuses(3, () => signIn(wrong(email)))).toEqual([401, 401, 429]);
  expect((await owner.copy(locking).signIn(email)).status).toBe(200);
});

describe("under the Start middleware", () => {
  /** Start's part is tested on the example. Here, only how it calls a middleware. */
  function serving(handlerType, handler) {
    const middleware = limitRequests(app.limiter);
    const fetch = (request) =>
      middleware({ request, handlerType, next: async () => ({ response: await handler(request) }) }).catch(
        (thrown) => thrown,
      );
    return new Visitor({ origin: app.origin, fetch }, { ip: newAddress() });
  }
  const swallowing = async () => Response.json(await statusOf(api.signInEmail({ body: wrong() })));

  test.each(["serverFn", "router"])(
    "a %s gets the 429 though it passes no headers and hides the error",
    async (type) => {
      const [first, second] = [serving(type, swallowing), serving(type, swallowing)];
      expect(await statuses(4, () => first.send("/page"))).toEqual([200, 200, 200, 429]);
      expect((await second.send("/page")).status).toBe(200);
    },
  );

  test("each of several calls in one request is charged", async () => {
    const visitor = serving("serverFn", () =>
      Promise.all(times(4).map(swallowing)).then(([response]) => response),
    );
    expect((await visitor.post("/_serverFn/many")).status).toBe(429);
  });

  test("forwarding to auth.handler from another path is charged", async () => {
    const inner = new Visitor({ origin: app.origin, fetch: app.auth.handler });
    const visitor = serving("serverFn", () => inner.signIn(newEmail()));
    expect(await statuses(4, () => visitor.post("/_serverFn/forward"))).toEqual([401, 401, 401, 429]);
  });

  test("a session that only the call was given is still the account charged", async () => {
    const owner = await new Visitor(app).signUp();
    const body = { currentPassword: "a wrong guess", newPassword: "a new password" };
    const change = () => api.changePassword({ body, headers: owner.headers(), asResponse: true });
    expect(await statuses(11, () => serving("serverFn", change).post("/_serverFn/change"))).toEqual([
      ...times(10, 400),
      429,
    ]);
  });
});
