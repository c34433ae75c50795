import { apiKey } from "@better-auth/api-key";
import { admin, bearer, organization } from "better-auth/plugins";
import { describe, expect, test } from "vitest";
import { sql } from "../support/postgres.ts";
import { startStores } from "./replica.ts";
import { newAddress, statuses, times, Visitor } from "./visitor.ts";

const stores = await startStores();
const minute = (limit) => ({ limit, window: "60s" });
const app = await stores.replica({
  plugins: [
    apiKey([{ configId: "default" }, { configId: "team", references: "organization" }]),
    admin(),
    bearer(),
    organization(),
  ],
  plan: ({ apiKey }) => apiKey.name,
  limits: {
    writeIp: minute(2),
    writeUser: minute(5),
    apiKey: minute(3),
    plans: { large: minute(15) },
    failedLookups: minute(4),
  },
});

const run = (text, ...values) => sql(stores.postgres.url, text, values);
const signUp = () => new Visitor(app).signUp();
const newKey = (owner, body) => app.auth.api.createApiKey({ body: { userId: owner.id, ...body } });
const call = (headers, visitor = new Visitor(app)) => visitor.send("/api/caller", { headers });
const callerWith = async (headers, visitor) => (await call(headers, visitor)).json();

async function queriesDuring(action) {
  const start = app.queries.length;
  await action();
  return app.queries.slice(start).filter((text) => !text.includes("sessionChange"));
}

describe("a session", () => {
  test("is counted per user, from any address, by cookie or bearer token", async () => {
    const user = await signUp();
    const token = (await new Visitor(app).signIn(user.email)).headers.get("set-auth-token");
    const seen = await statuses(6, (index) =>
      index % 2 ? call({}, user) : call({ authorization: `Bearer ${token}` }),
    );
    expect(seen).toEqual([...times(5, 200), 429]);
  });

  test("is not extended by the look-up, as it would be by getSession", async () => {
    const { id, email } = await signUp();
    const { internalAdapter } = await app.auth.$context;
    const user = new Visitor(app);
    const { token } = await (await user.signIn(email)).json();
    const expiresAt = new Date(Date.now() + 3_600_000);
    await internalAdapter.updateSession(token, { expiresAt });
    const expiry = async () =>
      (await run('select "expiresAt" from session where token = $1', token))[0].expiresAt;

    expect(await callerWith({}, user)).toMatchObject({ user: { id } });
    expect(await expiry()).toEqual(expiresAt);
    await user.user();
    expect(await expiry()).not.toEqual(expiresAt);

    await internalAdapter.updateSession(token, { expiresAt: new Date(Date.now() - 1) });
    expect(await callerWith({}, user)).toEqual({});
  });

  test("that is invented counts against the address and costs no query", async () => {
    const visitor = new Visitor(app, { ip: newAddress() });
    const invented = (index) =>
      call({ cookie: `better-auth.session_token=t${index}.${"A".repeat(43)}%3D` }, visitor);
    expect(
      await queriesDuring(async () => expect(await statuses(3, invented)).toEqual([200, 200, 429])),
    ).toEqual([]);
  });

  test("is still recognised behind an address whose other clients send unrelated cookies", async () => {
    const user = await signUp();
    user.ip = newAddress();
    await statuses(6, (index) => call({ cookie: `analytics=${index}` }, new Visitor(app, { ip: user.ip })));
    expect((await call({}, user)).status).toBe(200);
  });
});

describe("an API key", () => {
  test("gets its plan's limit, past the plugin's own ten a day, or else the default", async () => {
    const owner = await signUp();
    const [large, plain] = [await newKey(owner, { name: "large" }), await newKey(owner)];
    expect(await statuses(16, () => call({ "x-api-key": large.key }))).toEqual([...times(15, 200), 429]);
    expect(await statuses(4, () => call({ "x-api-key": plain.key }))).toEqual([200, 200, 200, 429]);
  });

  test("is read once for the limiter and the handler together, and never written", async () => {
    const owner = await signUp();
    const { key, id } = await newKey(owner, { permissions: { notes: ["read"] } });
    const queries = await queriesDuring(async () =>
      expect(await callerWith({ "x-api-key": key })).toMatchObject({
        user: { id: owner.id },
        apiKey: { id, permissions: { notes: ["read"] } },
      }),
    );
    expect(queries).toEqual([
      expect.stringMatching(/^select .*"apikey"/),
      expect.stringMatching(/^select .*"user"/),
    ]);
  });

  test.each([
    ["is disabled", 'update apikey set enabled = false where "referenceId" = $1'],
    ["has expired", `update apikey set "expiresAt" = now() - interval '1s' where "referenceId" = $1`],
    ["is used up", 'update apikey set remaining = 0 where "referenceId" = $1'],
    ["has a banned owner", 'update "user" set banned = true where id = $1'],
    ["has a deleted owner", 'delete from "user" where id = $1'],
  ])("that %s identifies nobody", async (_state, change) => {
    const owner = await signUp();
    const { key } = await newKey(owner);
    expect(await callerWith({ "x-api-key": key })).toHaveProperty("apiKey");
    await run(change, owner.id);
    expect(await callerWith({ "x-api-key": key })).toEqual({});
  });

  test("may belong to an organization", async () => {
    const owner = await signUp();
    const team = await (await owner.post("/api/auth/organization/create", { name: "T", slug: "t" })).json();
    const { key } = await newKey(owner, { configId: "team", organizationId: team.id });
    expect(await callerWith({ "x-api-key": key })).toEqual({
      apiKey: expect.objectContaining({ referenceId: team.id }),
      org: team.id,
    });
  });

  test("that is invented counts against the address, cookie or not, and buys few queries", async () => {
    const visitor = await signUp();
    visitor.ip = newAddress();
    const invented = (index) => call({ "x-api-key": `invented-${index}` }, visitor);
    const queries = await queriesDuring(async () =>
      expect(await statuses(30, invented)).toEqual([200, 200, ...times(28, 429)]),
    );
    expect(queries).toHaveLength(4);
  });
});
