import { PROBE_BUDGET } from "../../../middleware/probe.ts";
import { parseAddress } from "../../../middleware/request/address.ts";
import { hostUnder, isWildcard } from "../../../traefik/hosts.ts";
import { REALM } from "../../../traefik/password.ts";
import type { Reply } from "./probe.ts";

/** From a range kept for documentation, so never a true address. */
export const FORGED_ADDRESS = "192.0.2.66";

export interface Check {
  readonly check:
    | "tls"
    | "health"
    | "password"
    | "redirect"
    | "unknown-host"
    | "limiter"
    | "forged-address"
    | "true-address"
    | "refusal"
    | "closed-ports";
  readonly subject: string;
  readonly result: "passed" | "failed" | "skipped";
  readonly detail: string;
}

export interface SiteProbe {
  readonly domain: string;
  readonly plain: Reply;
  readonly forged: Reply;
  /** The addresses that this machine is known to have. */
  readonly own: readonly string[];
}

type Result = Pick<Check, "result" | "detail">;
const passed = (detail: string): Result => ({ result: "passed", detail });
const failed = (detail: string): Result => ({ result: "failed", detail });
const skipped = (detail: string): Result => ({ result: "skipped", detail });

export const isLoopback = (address: string) => /^(127\.|::1$)/.test(address);
export const isProbeAnswer = ({ status, body }: Reply) => status === 200 && body.firsthopProbe === 1;

export function judgeSite(probe: SiteProbe): Check[] {
  const { domain: subject, plain } = probe;
  const isMounted = isProbeAnswer(plain);
  const unasked = skipped("No limiter answered.");
  const limiter = isMounted
    ? passed("The limiter answers the probe.")
    : failed(
        `The probe got ${plain.status} and no answer from a limiter. Mount it before the app's routes, and let it cover /api. If the image does not run firsthop's limiter, set app.limiter: false.`,
      );
  return [
    { check: "tls", subject, ...tls(plain) },
    { check: "limiter", subject, ...limiter },
    { check: "forged-address", subject, ...(isMounted ? forgedAddress(probe) : unasked) },
    { check: "true-address", subject, ...(isMounted ? trueAddress(probe) : unasked) },
  ];
}

/** For an app with no limiter, whose health path was asked for. Nothing in it can say which address it sees. */
export function judgePlainSite(subject: string, path: string, reply: Reply): Check[] {
  const unasked = skipped("Only a limiter can tell which address the app sees.");
  return [
    { check: "tls", subject, ...tls(reply) },
    { check: "health", subject, ...reachesApp(subject, path, reply) },
    { check: "limiter", subject, ...skipped("app.limiter is false: only the edge's flood limits apply.") },
    { check: "forged-address", subject, ...unasked },
    { check: "true-address", subject, ...unasked },
  ];
}

/** Traefik's own 403 is one word. The limiter answers the probe before it looks at its list. */
export const isDenied = ({ status, headers }: Reply) =>
  status === 403 && headers["content-length"] === String("Forbidden".length);

export const asksForPassword = ({ status, headers }: Reply) =>
  status === 401 && headers["www-authenticate"] === `Basic realm="${REALM}"`;

/** `reply` is to a request with no password. */
export function judgePassword(subject: string, reply: Reply): Check {
  const result = asksForPassword(reply)
    ? passed("A request with no password gets 401.")
    : failed(
        `A request with no password got ${reply.status}, and not the edge's 401. Deploy basicAuth, or run firsthop drift.`,
      );
  return { check: "password", subject, ...result };
}

export function judgeRedirect(subject: string, expected: URL, reply: Reply): Check[] {
  const { status, headers } = reply;
  const result =
    status === 301 && headers.location === expected.href
      ? passed(`It redirects to ${expected.origin}, with path and query.`)
      : failed(
          `It answered ${status}${headers.location ? ` to ${headers.location}` : ""}, not 301 to ${expected}. Check that the name's DNS points at the host, and run firsthop drift.`,
        );
  return [
    { check: "tls", subject, ...tls(reply) },
    { check: "redirect", subject, ...result },
  ];
}

function reachesApp(domain: string, path: string, { status }: Reply): Result {
  if (status < 400) return passed(`The app answers ${path} with ${status}.`);
  if (status < 500 && isWildcard(domain))
    return skipped(`${path} got ${status} at ${hostUnder(domain)}, a host that the app need not know.`);
  return failed(
    `${path} got ${status}. Check that the name's DNS points at the host, and run firsthop status.`,
  );
}

function tls({ tls }: Reply): Result {
  if (!tls) return skipped("This environment has no TLS.");
  if (tls.isPlaceholder)
    return failed(
      "No certificate has been issued. Check that the name's DNS points at the host; Traefik's log says why the order failed. The edge orders again by itself, and at each release.",
    );
  return tls.fault
    ? failed(
        `The certificate is not valid (${tls.fault}). Traefik's log says why; for a private authority, set NODE_EXTRA_CA_CERTS.`,
      )
    : passed(`The certificate is valid until ${tls.validTo}.`);
}

function forgedAddress({ forged }: SiteProbe): Result {
  if (!isProbeAnswer(forged))
    return failed(
      `With forged headers, the probe got ${forged.status} from something other than the limiter.`,
    );
  return forged.body.address === FORGED_ADDRESS
    ? failed("The limiter believed a forged header, so clients can pick their address. Run firsthop drift.")
    : passed("Forged forwarding headers are ignored.");
}

function trueAddress({ plain: { body, remoteAddress }, own }: SiteProbe): Result {
  const seen = parseAddress(String(body.address));
  if (!seen) return failed(`The limiter sees no address: ${body.reason}. Run firsthop drift.`);
  // One machine has many addresses in its IPv6 network, and the limiter counts them as one.
  if (own.some((address) => parseAddress(address)?.subject === seen.subject))
    return passed(`The limiter sees this machine, ${seen.text}.`);
  if (isLoopback(remoteAddress))
    return skipped("Docker hides the address of the host's own loopback. Verify from another machine.");
  return failed(
    `The limiter sees ${seen.text}, and this machine is ${own.join(" or ")}. A CDN, a proxy or the engine is in between, so its clients share one budget: remove it. If ${seen.text} is this machine's own public address, pass --my-address.`,
  );
}

/** `replies` are those to one token, one more than its budget. */
export function judgeRefusal(subject: string, replies: readonly Reply[]): Check {
  const { status, headers, body } = replies.at(-1) as Reply;
  const wait = Number(headers["retry-after"]);
  const isStandard =
    replies.slice(0, -1).every(isProbeAnswer) &&
    status === 429 &&
    Number.isInteger(wait) &&
    wait >= 1 &&
    headers["cache-control"] === "no-store" &&
    typeof body.error === "string" &&
    typeof body.message === "string" &&
    body.retryAfter === wait;
  const statuses = replies.map((reply) => reply.status).join(", ");
  const result = isStandard
    ? passed(`Request ${replies.length} on a budget of ${PROBE_BUDGET.limit} gets the standard 429.`)
    : failed(
        `A budget of ${PROBE_BUDGET.limit} gave ${statuses}, not the standard 429 at its end. Check that the replicas reach Valkey, and that nothing rewrites the answer.`,
      );
  return { check: "refusal", subject, ...result };
}

export function skipRefusal(subject: string): Check {
  return { check: "refusal", subject, ...skipped("There is no limiter to refuse a request.") };
}

export function judgePorts(subject: string, tried: readonly number[], open: readonly string[]): Check {
  const result =
    open.length > 0
      ? failed(
          `Open besides Traefik: ${open.join(", ")}. Close them; firsthop drift names containers that publish a port.`,
        )
      : passed(
          `No container but Traefik publishes a port${tried.length > 0 ? `, and ${tried.join(", ")} are closed` : ""}.`,
        );
  return { check: "closed-ports", subject, ...result };
}
