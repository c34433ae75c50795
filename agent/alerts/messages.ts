/** What a message says, and the request that each kind of receiver takes it in. */
import type { Format, HealthConfig } from "../health/config.ts";
import { localTime, roughly } from "../text.ts";
import type { Episode } from "./episodes.ts";

/** With the rest of a message, under Discord's 2,000 characters and, in any script, ntfy's 4,096 bytes. */
const LONGEST_DETAIL = 900;

/** Also the plain JSON form. */
export interface Message {
  readonly environment: string;
  readonly state: "firing" | "resolved" | "event";
  /** Of a problem. */
  readonly check?: string;
  readonly subject?: string | undefined;
  /** When the problem began, or the event happened. */
  readonly since: string;
  readonly text: string;
}

type Site = Pick<HealthConfig, "environment" | "url">;

const iso = (seconds: number) => new Date(seconds * 1000).toISOString();
const at = (seconds: number) => `${localTime(seconds * 1000, "UTC")} UTC`;
const nameOf = ({ environment, url }: Site) => (url ? `${environment} (${url})` : environment);

/** The end of a long text is kept too, as that is where it says what to do. */
function clipped(text: string): string {
  const half = LONGEST_DETAIL / 2;
  return text.length > LONGEST_DETAIL ? `${text.slice(0, half)} … ${text.slice(-half)}`.toWellFormed() : text;
}

function toRun({ environment }: Site, [name = "status", ...rest]: readonly string[] = []): string {
  return `Run: ${["firsthop", name, environment, ...rest].join(" ")}`;
}

export function episodeMessage(site: Site, episode: Episode): Message {
  const { check, subject, since, lastSeen, command } = episode;
  const state = episode.state === "resolved" ? "resolved" : "firing";
  const lines =
    state === "firing"
      ? [`PROBLEM in ${nameOf(site)}, since ${at(since)}`, clipped(episode.text), toRun(site, command)]
      : [
          `RESOLVED in ${nameOf(site)}, after ${roughly((lastSeen - since) * 1000)}`,
          `From ${at(since)}: ${clipped(episode.text)}`,
        ];
  return { environment: site.environment, state, check, subject, since: iso(since), text: lines.join("\n") };
}

/** Of something that has no end, such as a failed deploy. */
export function eventMessage(site: Site, text: string, now: number, command?: readonly string[]): Message {
  const lines = [`${nameOf(site)}, on ${at(now)}`, clipped(text), toRun(site, command)];
  return { environment: site.environment, state: "event", since: iso(now), text: lines.join("\n") };
}

export function formatFor({ hostname, pathname }: URL): Format {
  if (hostname === "hooks.slack.com" || /^\/services\/T\w+\/B\w+\/|^\/api\/.*\/slack$/.test(pathname))
    return "slack";
  if (/^\/api\/(v\d+\/)?webhooks\/\d+\//.test(pathname)) return "discord";
  return hostname.startsWith("ntfy.") ? "ntfy" : "json";
}

/** A text may quote a file's name or a program's output. A zero-width space keeps `@here` and `<!here>` from pinging. */
const withoutMentions = (text: string) => text.replace(/@(?=\S)|<(?=[!@#])/g, "$&\u200b");

export function requestFor(
  format: Format,
  message: Message,
): { headers: Record<string, string>; body: string } {
  const text = withoutMentions(message.text);
  const json = (body: object) => ({
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  switch (format) {
    case "slack":
      return json({
        text: text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"),
        mrkdwn: false,
        unfurl_links: false,
      });
    case "discord":
      // The flag turns link previews off, and the escapes keep a text from passing as a link or a heading.
      return json({
        content: text.replace(/[\\`*_~|[\]<]/g, "\\$&"),
        allowed_mentions: { parse: [] },
        flags: 4,
      });
    case "ntfy":
      return {
        headers: {
          title: `firsthop: ${message.environment}`,
          priority: message.state === "firing" ? "high" : "default",
        },
        body: text,
      };
    case "json":
      return json({ ...message, text });
  }
}
