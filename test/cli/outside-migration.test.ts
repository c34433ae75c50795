import { afterAll, beforeAll, expect, test } from "vitest";
import { withLockTimeout } from "../../cli/migrations/outside.ts";
import { sql, startPostgres } from "../support/postgres.ts";

let server;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server.close());

test.each(["", "?application_name=shop"])(
  "a driver gets the lock_timeout from the URL%s alone",
  async (query) => {
    const { DATABASE_URL } = withLockTimeout({ DATABASE_URL: server.url + query }, 2000);
    expect(await sql(DATABASE_URL, "SHOW lock_timeout")).toEqual([{ lock_timeout: "2s" }]);
  },
);

test("the user's own options are left as they are", () => {
  for (const env of [{ PGOPTIONS: "" }, { DATABASE_URL: "postgres://db/app?options=endpoint%3Done" }])
    expect(withLockTimeout(env, 2000)).toEqual(env);
});
