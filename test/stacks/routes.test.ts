/** Redirects, the site's password and the deny list, as far as no Traefik is needed. */
import { expect, test } from "vitest";
import { describeChanges } from "../../cli/review/plan/settings.ts";
import { judgePassword, judgeRedirect } from "../../cli/review/verify/judge.ts";
import { AddressList, parseAddress } from "../../middleware/request/address.ts";
import { edgeRoutes } from "../../stacks/components/edge.ts";
import { clashes } from "../../stacks/description/conflicts.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { hashed } from "../../traefik/password.ts";
import { asWritten } from "../../traefik/written.ts";
import { inProcessSynth, MINIMAL } from "../support/synthesis.ts";

const synth = inProcessSynth();
const read = (changes, id = "production") => readDescription(id, { ...MINIMAL, ...changes });
const basicAuth = { user: "team", passwordSecret: "SITE_PASSWORD" };
const redirects = { "www.example.com": "example.com" };
const NO_LIMITER = { app: { ...MINIMAL.app, limiter: false } };
const WILD = { domain: ["example.com", "*.example.com"], tls: { certificate: "own" } };

test.each([
  [{ redirects: { "example.com": "example.com" } }, /^production.redirects.example.com: .* in domain too/],
  [{ redirects: { "www.example.com": "exmaple.com" } }, /not a domain of this .* such as "example.com"/],
  [{ redirects: { "www.example.com": "https://example.com/" } }, /is not a host name/],
  [{ redirects: { "a`)||Host(`b.com": "example.com" } }, /is not a host name/],
  [{ redirects: { www: "example.com" } }, /^production.redirects: "www" is not a public name/],
  [{ redirects: { "*.old.com": "example.com" } }, /^production.tls.dns: "\*.old.com" is a wildcard/],
  [{ ...WILD, redirects: { "old.com": "*.example.com" } }, /leads to one host/],
  [{ ...WILD, redirects: { "a.example.com": "b.example.com", "b.example.com": "a.example.com" } }, /itself/],
  [{ ...WILD, redirects: { "*.com": "example.com" } }, /covers example.com/],
  [{ basicAuth: { ...basicAuth, user: "a:b" } }, /^production.basicAuth.user: "a:b" is not a user name/],
  [{ basicAuth: { ...basicAuth, passwordSecret: "EDGE_SECRET" } }, /firsthop generates/],
])("a route that cannot work is refused (%#)", (changes, refusal) => {
  const problems = read(changes).problems.map(({ path, message }) => `${path}: ${message}`);
  expect(problems[0]).toMatch(refusal);
});

test("names are read as people write them, and a source is a claim on a shared edge", () => {
  const owner = read({ redirects: { " WWW.Example.com": "Example.COM " } }).environment;
  expect(owner.redirects).toEqual(redirects);
  const guest = {
    domain: "blog.com",
    redirects: { "www.example.com": "blog.com" },
    edge: { join: owner.name },
  };
  expect([...clashes([owner, read(guest, "blog").environment])]).toEqual([
    { path: "blog.redirects", message: expect.stringContaining("www.example.com is taken: production") },
  ]);
});

test.each([{}, { swarm: true, tls: false }, { edge: { join: "other" } }, NO_LIMITER])(
  "all of them together pass the invariants (%#)",
  (changes) => {
    const all = { basicAuth, redirects, noindex: true, limits: { deny: ["192.0.2.0/24"] } };
    expect(() => synth({ ...all, ...changes })).not.toThrow();
  },
);

test("a deny list that only the edge gets has a limit too", () => {
  const deny = Array.from(
    { length: 8000 },
    (_, n) => `${100 + (n % 100)}.${100 + Math.floor(n / 100)}.100.128/25`,
  );
  expect(() => synth({ ...NO_LIMITER, limits: { deny } })).toThrow(/production\.limits: .* About 6,000/);
});

test("the nested rule denies whom the limiter denies, and tries few ranges to find out", () => {
  const spread = (n) => (Math.imul(n, 2654435761) >>> 0).toString(16).padStart(8, "0");
  const v4 = (n) => Buffer.from(spread(n), "hex").join(".");
  const v6 = (n) => `2001:db8:${spread(n).replace(/..../, "$&:")}::1`;
  const numbers = (length) => Array.from({ length }, (_, n) => n);
  const deny = [
    ...numbers(400).flatMap((n) => [`${v4(n)}/${10 + (n % 23)}`, `${v6(n)}/${42 + (n % 87)}`]),
    ...numbers(20).flatMap((n) => [`10.1.${n}.0/24`, `10.2.0.${n}/16`]),
    ...["10.1.0.0/16", " ::ffff:192.0.2.0/120 ", "[2001:DB8::7]", "fe80::1%eth0"],
  ];
  const { environment } = read({ limits: { deny } });
  const { rule } = asWritten(environment, [], edgeRoutes(environment, ["app"])).http.routers.deny;
  // Traefik's rules are JavaScript's expressions too.
  const matches = new Function("Host", "ClientIP", `return ${rule}`);
  const limiter = new AddressList(deny);
  const clients = [...numbers(800).flatMap((n) => [v4(n), v6(n)]), "10.1.99.1", "192.0.2.9", "2001:db8::7"];
  const verdicts = clients.map(parseAddress).map((address) => {
    let tried = 0;
    const edge = matches(
      () => true,
      (range) => ++tried && new AddressList([range]).includes(address),
    );
    return { edge, limiter: limiter.includes(address), tried };
  });
  expect(verdicts.filter(({ edge, limiter }) => edge !== limiter)).toEqual([]);
  expect(new Set(verdicts.map(({ edge }) => edge)).size).toBe(2);
  expect(Math.max(...verdicts.map(({ tried }) => tried))).toBeLessThan(40);
});

test("a hash that an override gave is left alone", () => {
  const own = { basicAuth: { users: ["ops:$2y$05$abcdefghijklmnopqrstuv"] } };
  expect(hashed(own)).toEqual(own);
});

test.each([
  [
    {},
    { basicAuth },
    "the whole site asks for the user `team` and the password in `SITE_PASSWORD`: stricter",
  ],
  [{ basicAuth }, {}, "the site no longer asks for a password, and is open to everyone: looser"],
  [{}, { redirects }, "`www.example.com` redirects to `example.com`"],
  [{ redirects }, {}, "`www.example.com` no longer redirects to `example.com`"],
  [{}, { noindex: true }, "`noindex` `false` → `true`: search engines are asked to list nothing of the site"],
  [{ ...NO_LIMITER, limits: { deny: ["192.0.2.1"] } }, NO_LIMITER, "deny list loses `192.0.2.1`: looser"],
])("a plan tells the change in words (%#)", (before, after, line) => {
  expect(describeChanges(read(before).environment, read(after).environment, String)).toEqual([line]);
});

test("verify takes neither the app's own 401 nor a redirect that loses the query", () => {
  const reply = (status, headers) => ({ status, headers, body: {} });
  const challenge = (realm) => reply(401, { "www-authenticate": `Basic realm="${realm}"` });
  const passwords = [challenge("Private site"), challenge("App"), reply(200, {})];
  expect(passwords.map((each) => judgePassword("a.test", each).result)).toEqual([
    "passed",
    "failed",
    "failed",
  ]);
  const results = ["https://a.test/b?c", "https://a.test/b"].map(
    (location) =>
      judgeRedirect("www.a.test", new URL("https://a.test/b?c"), reply(301, { location }))[1].result,
  );
  expect(results).toEqual(["passed", "failed"]);
});
