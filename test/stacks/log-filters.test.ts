/** The filters of Traefik's and Postgres's logs, under the awk of Alpine's images and that of Debian's. */
import { describe, expect, test, vi } from "vitest";
import { readScript } from "../../stacks/scripts.ts";
import { start } from "../support/run.ts";

const AWKS = {
  busybox: [process.env.FIRSTHOP_BUSYBOX, "awk"],
  mawk: ["mawk", "-W", "interactive"],
};
const AT = "2026-03-02 14:04:59.123 UTC [77] ";
const SLOW = `${AT}LOG:  duration: 1002.3 ms  statement: `;

describe.each(Object.entries(AWKS))("under %s", (_, [program, ...options]) => {
  const startFilter = (server, more) =>
    start(program, [...options, readScript(`${server}/log-filter.awk`)], { env: { LC_ALL: "C" }, ...more });
  const filter = async (server, text) =>
    (await startFilter(server, { input: `${text}\n` }).done).output.trimEnd();
  /** As Postgres writes it. */
  const entry = (head, text) => head + text.replaceAll("\n", "\n\t");

  test.each([
    [
      "SELECT a1, $2 FROM t WHERE x = 'it''s' AND y IN (1, -2.5e+3, .5, 0xFF, 1_000)",
      "SELECT a1, $2 FROM t WHERE x = ? AND y IN (?, -?, ?, ?, ?)",
    ],
    [
      String.raw`SELECT E'a\'b\\', e'', U&'d', b'01', date'2026-01-01', 'c:\\'`,
      "SELECT ?, ?, U&?, b?, date?, ?",
    ],
    ["SELECT $$a'b$$, $é1$ $$ $é1$, a$b$, größe2", "SELECT ?, ?, a$b$, größe2"],
    [`SELECT "it's ""2""", 'a"b'`, `SELECT "it's ""2""", ?`],
    ["SELECT /* a /* 'b */ c */ x, '--', y -- it's\nFROM t", "SELECT  x, ?, y \nFROM t"],
    ["SELECT 'one\ntwo\nthree', $f$\nfour\n$f$ /* five\nsix */\nLIMIT 7", "SELECT ?\n, ?\nLIMIT ?"],
    [String.raw`SELECT 'a\'b', 'c'`, "SELECT ? [cut]"],
    [`SELECT '${"x".repeat(9000)}\nmore', 1`, "SELECT ? [cut]"],
    [`SELECT 'a${AT}ERROR:  it's\nsecret'`, "SELECT ? [cut]"],
  ])("statement %# loses its values", async (sql, shown) => {
    for (const head of [SLOW, `${AT}STATEMENT:  `, `${AT}LOG:  duration: 1.0 ms  execute <unnamed>: `])
      expect(await filter("postgres", entry(head, sql))).toBe(entry(head, shown));
  });

  test("a long statement is cut, and the next entry is whole", async () => {
    const next = `${AT}FATAL:  could not write to file "pg_wal/xlogtemp.31": No space left on device`;
    const shown = await filter("postgres", `${entry(SLOW, "SELECT a,\n".repeat(5000))}\n${next}`);
    expect(shown.length).toBeLessThan(3000);
    expect(shown).toContain(` [cut]\n${next}`);
  });

  test.each([
    "LOG:  00000: duration: 1.0 ms  statement: SELECT 'secret'",
    "LOG:  duration: 1.0 ms  execute a:b: SELECT 'secret'",
    "DETAIL:  prepare: PREPARE p AS SELECT 'secret'",
    "DETAIL:  Failed process was running: SELECT 'secret'",
    "DETAIL:  Key (email)=(secret\n\tsecret) already exists.",
    "DETAIL:  Failing row contains (1, secret).",
    "DETAIL:  Process 1 waits for ShareLock.\n\tProcess 1: SELECT 'secret\n\tProcess 2: SELECT 'secret'",
    `CONTEXT:  SQL statement "SELECT 'secret'"`,
    'CONTEXT:  COPY t, line 1: "secret"',
    'ERROR:  invalid input syntax for type uuid: "secret"',
    "STATEMENT:  SELECT 1\nsecret', the rest of another entry\n\tsecret",
  ])("%j loses its values", async (text) => {
    const shown = await filter("postgres", AT + text);
    expect(shown).toContain(AT + text.slice(0, 12));
    expect(shown).not.toContain("secret");
  });

  const request = (fields) =>
    JSON.stringify({
      ClientAddr: "[2001:db8::7]:4711",
      DownstreamStatus: 502,
      Duration: 61_234_000_000,
      RequestHost: "app.test",
      RequestMethod: "GET",
      RequestPath: "/",
      "request_Content-Type": 'secret","RequestPath":"/secret',
      time: "2026-03-02T14:04:59Z",
      ...fields,
    });

  test.each([
    ["/", "/"],
    ["/api/v2/orders/1234/?token=secret/x", "/api/v2/orders/1234/"],
    ["/api/trpc/user.getById", "/api/trpc/user.getById"],
    ["/api/auth/reset-password/abcdef?callbackURL=x", "/api/auth/reset-password/*"],
    ["/s/Zk3pQ9xWb2LmN7vTa1RcY8dE/edit", "/s/*/edit"],
    ["/u/ada@example.com/123456/7d444840-9dc0-11d1-b245-5ffdce74fad2/a;id=b", "/u/*/*/*/*"],
    [`/long?${"secret".repeat(2000)}`, "/long"],
  ])("path %# loses its tokens", async (RequestPath, shown) => {
    expect(await filter("traefik", request({ RequestPath }))).toBe(
      `2026-03-02T14:04:59Z failed request: GET app.test ${shown} 502 61234ms from 2001:db8::7`,
    );
  });

  test("a WebSocket or an event stream is not slow", async () => {
    const stream = request({ DownstreamStatus: 200, "downstream_Content-Type": "text/event-stream" });
    expect(await filter("traefik", `${stream}\n${request({ DownstreamStatus: 101 })}`)).toBe("");
  });

  test.each(["postgres", "traefik"])("other lines of %s pass at once", async (server) => {
    const { child, done, output } = startFilter(server, { keepsInputOpen: true });
    child.stdin.write("It can't open 17\n");
    await vi.waitFor(() => expect(output()).toBe("It can't open 17\n"), 10_000);
    child.stdin.end();
    await done;
  });
});
