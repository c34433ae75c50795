/** `ban` and `unban`. Each replica is told directly, so that both work while Valkey is down. */

import { roughly } from "../../../agent/text.ts";
import { show } from "../../../middleware/errors.ts";
import { type Answer, LONGEST_REASON, type Question } from "../../../middleware/monitor/protocol.ts";
import { AddressList, bannedRange, parseAddress } from "../../../middleware/request/address.ts";
import { LONGEST_MS } from "../../../middleware/settings/check.ts";
import { parseDuration } from "../../../middleware/settings/duration.ts";
import { type Ban, MOST_BANS } from "../../../middleware/store/bans.ts";
import type { Host } from "../../host/host.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import { askLimiters } from "./gather.ts";

/** A wider range is surely a slip, and would lock out a good part of the internet. */
const SHORTEST_PREFIX = { v4: 8, v6: 16 };

type Order = Extract<Question, { range: string }>;

export interface Banned {
  readonly action: Order["action"];
  readonly range: string;
  /** The ban that began or ended. Null if there was none to end. */
  readonly ban: Ban | null;
  readonly replicas: number;
  readonly warnings: readonly string[];
}

export function unbanOrder(address: string): Order {
  const range = bannedRange(address);
  if (range) return { action: "unban", range };
  throw new Failure(
    `${show(address)} is not an address or a range. Write it like 203.0.113.7, 203.0.113.0/24 or 2001:db8::/48.`,
  );
}

export function banOrder(
  address: string,
  options: { readonly for: string; readonly reason?: string },
): Order {
  const { range } = unbanOrder(address);
  const shortest = SHORTEST_PREFIX[range.includes(":") ? "v6" : "v4"];
  if (Number(range.split("/")[1]) < shortest) {
    throw new Failure(
      `${range} is wider than /${shortest}. To close the site to everyone, use "firsthop maintenance".`,
    );
  }
  const forMs = parseDuration(options.for);
  if (!forMs || forMs > LONGEST_MS) {
    throw new Failure(
      `--for ${show(options.for)} is not a duration of up to 400d. Write it like 30m, 1h or 7d. For good, use limits.deny.`,
    );
  }
  const reason = options.reason?.trim();
  if (reason && reason.length > LONGEST_REASON) {
    throw new Failure(`--reason has ${reason.length} characters. Keep it to ${LONGEST_REASON}.`);
  }
  return { action: "ban", range, forMs, reason };
}

export async function giveOrder(host: Host, order: Order): Promise<Banned> {
  const { answers, silent, reached } = await askLimiters(
    host,
    order,
    "nothing would hold a ban. Add the address to limits.deny, which the edge enforces, and deploy.",
  );
  const { action, range } = order;
  const inForce = bansIn(answers);
  const ban =
    action === "ban"
      ? inForce.find((each) => each.range === range)
      : answers.find(({ lifted }) => lifted)?.lifted;
  if (action === "ban" && !ban) {
    throw new Failure(`There are ${MOST_BANS} bans already. Lift some, ban a range, or use limits.deny.`);
  }
  const first = parseAddress(range.split("/")[0] ?? "");
  const covering =
    action === "unban" ? inForce.filter((each) => new AddressList([each.range]).includes(first)) : [];
  const warnings = [
    ...silent,
    ...(answers.some(({ complete }) => complete)
      ? []
      : [
          "Valkey was not reached. The replicas will save this when it is back; one that starts before then will not know it.",
        ]),
    ...covering.map((each) => `The ban of ${each.range} still covers it.`),
  ];
  return { action, range, ban: ban ?? null, replicas: reached, warnings };
}

/** The latest word on each range, the soonest to end first. */
export function bansIn(answers: readonly Partial<Pick<Answer, "bans">>[]): Ban[] {
  const all = answers.flatMap(({ bans = [] }) => bans).sort((one, other) => one.since - other.since);
  return [...new Map(all.map((ban) => [ban.range, ban])).values()].sort(
    (one, other) => one.until - other.until,
  );
}

export function describeBan({ range, until, reason }: Ban, now: number): string {
  return `Banned: ${range}, for another ${roughly(Math.max(0, until - now))}${reason ? `: ${reason}` : "."}`;
}

export function renderBanned({ action, range, ban, replicas, warnings }: Banned): string {
  const where = `on ${replicas} replica${replicas === 1 ? "" : "s"}`;
  const began =
    ban && `${range} is banned ${where}, until ${new Date(ban.until).toISOString().slice(0, 19)}Z.`;
  const ended = ban ? `The ban of ${range} is lifted ${where}.` : `${range} has no ban of its own.`;
  return [(action === "ban" && began) || ended, ...warnings].map(printable).join("\n");
}
