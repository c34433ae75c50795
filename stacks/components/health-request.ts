/** The request by which a replica's health is asked for, from inside it or from the edge. */
import { type GeneratedEnvName, HEALTH_PASS_HEADER } from "../../middleware/env.ts";

export interface HealthTarget {
  readonly port: number;
  readonly path: string;
  readonly domain?: string;
  readonly https: boolean;
}

export const HEALTH_PASS_VARIABLE = "FIRSTHOP_HEALTH_PASS" satisfies GeneratedEnvName;

/** Runs with the connection as its input and output. wget takes headers only as arguments, which others can read. */
const CONVERSATION = String.raw`b=$1 origin=$2 path=$3 host=$4 proto=$5
printf 'GET %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Proto: %s\r\n${HEALTH_PASS_HEADER}: %s\r\nConnection: close\r\n\r\n' \
  "$path" "$host" "$proto" "$${HEALTH_PASS_VARIABLE}"
IFS=$(printf ' \r') code=100 location=
while [ "$code" -lt 200 ]; do
  read -r version code reason || { echo 'the connection closed with no answer' >&2; exit 1; }
  while read -r name value && [ -n "$name" ]; do
    case $name in [Ll]ocation:) location=$value ;; esac
  done
done
case $code:$location in
  2??:*) exec $b cat >/dev/null ;;
  3??:*://*) ;;
  3??:/*) location=$origin$location ;;
  3??:?*) location=$origin$(echo "$path" | $b sed 's,[^/]*$,,')$location ;;
  *) echo "server returned error: $version $code $reason" >&2; exit 1 ;;
esac
exec $b wget -q -Y off -O /dev/null --header "Host: $host" --header "X-Forwarded-Proto: $proto" -- "$location"`;

/**
 * Arguments for busybox that ask the way a request through the edge would, with the pass from the environment.
 * A redirect is followed without the pass. `launcher` is what runs an applet: busybox's path, or `env`.
 */
export function healthRequest(target: HealthTarget, host: string, launcher: string): string[] {
  const { port, path, domain = `${host}:${port}`, https } = target;
  return [
    ...["nc", "-w", "5", host, String(port), "-e", launcher, "sh", "-c", CONVERSATION, "health"],
    ...[launcher, `http://${host}:${port}`, path, domain, https ? "https" : "http"],
  ];
}
