/**
 * Docker restarts a process that exits, not one that hangs. So a replica's health check ends an app that
 * has stopped answering, from inside its container.
 */
import { ALIVE_PATH, HEALTH_PASS_HEADER } from "../../middleware/env.ts";
import type { Environment } from "../description/environment.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import { HEALTH_PASS_VARIABLE } from "./health-request.ts";

const RESTART_AFTER_SECONDS = 60;
/** Not sooner, because an app that was only busy has to work through the connections that shut it off. */
const SHUT_OFF_AFTER_SECONDS = 10;

/** Left in the container's log, which outlasts the restart. */
export const WATCHDOG_NOTICE = "firsthop: the app has answered nothing for a minute, so it is restarted.";

/**
 * Runs `check`, and keeps its output and exit code. Unless the app answers it within two seconds, `watch`
 * takes over, in the background so as to outlive Docker's time-out:
 *
 * - It asks for a path that needs no store. Any answer, however late, ends the silence.
 * - Silence is measured by the clock, so it does not matter how often the check runs. The clock is read
 *   before the request, so that a pause of the container in between does not count.
 * - After each reload Traefik takes every replica for healthy, and the kernel accepts connections for a frozen
 *   one. `shut_off` fills that queue, so that Traefik cannot connect and tries another replica.
 */
export function underWatchdog({ app, domains }: Environment, check: readonly string[]): string[] {
  const script = String.raw`export b=${BUSYBOX} silent=/tmp/.firsthop-silent started=/tmp/.firsthop-started
ask_elsewhere() {
  $b nc -w ${RESTART_AFTER_SECONDS} 127.0.0.1 ${app.port} -e $b sh -c '
    printf "HEAD ${ALIVE_PATH} HTTP/1.0\r\nHost: %s\r\n${HEALTH_PASS_HEADER}: %s\r\n\r\n" "$0" "$${HEALTH_PASS_VARIABLE}"
    read -t ${RESTART_AFTER_SECONDS} -n 1 _ && $b rm -f $silent' "$host"
}
is_stopped() { $b grep -qs '^State:.T' /proc/[0-9]*/status; }
shut_off() {
  $b netstat -ltn | $b grep -q '^tcp6* *[1-9].*:${app.port} ' || return
  while [ -e $silent ] && $b nc -w 1 127.0.0.1 ${app.port} -e $b true; do :; done
}
restart() {
  echo '${WATCHDOG_NOTICE}' >/proc/1/fd/2
  kill -KILL -1
  kill -CONT 1
}
watch() {
  exec </dev/null >/dev/null 2>&1
  $b sleep 2
  read since <$silent || return
  ask_elsewhere &
  seconds=$((now + 2 - since))
  [ -e $started ] || seconds=$((seconds - ${Math.ceil(app.startTimeout / 1000)}))
  if [ $seconds -ge ${RESTART_AFTER_SECONDS} ]; then restart
  elif [ $seconds -ge ${SHUT_OFF_AFTER_SECONDS} ] || is_stopped; then ${app.replicas > 1 ? "shut_off" : ":"}
  fi
}
host=$1; shift
IFS=. read now _ </proc/uptime
[ -s $silent ] || echo $now >$silent
watch &
said=$($b timeout 6 $b "$@" 2>&1)
code=$?
case $code:$said in 0:* | *'server returned error'*) kill $! 2>/dev/null; $b rm -f $silent ;; esac
[ $code != 0 ] || [ -e $started ] || $b touch $started
printf %s "$said"
exit $code`;
  return [BUSYBOX, "sh", "-c", literal(script), "health", domains[0] ?? "localhost", ...check];
}
