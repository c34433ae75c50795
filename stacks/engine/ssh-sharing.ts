/**
 * Makes every ssh of a deploy share a few logins, since a firewall may allow only six in 30 seconds.
 *
 * ControlMaster alone is not enough. Terraform's provider starts ten at once, and each would log in before
 * there is a master; and sshd allows ten sessions on a login, after which each further one logs in alone.
 * So a config file has ssh run a script first, which seats it at a master that has room.
 */
import { hash } from "node:crypto";
import { writePrivately } from "../checkout/private-file.ts";
import { PRIVATE_DIRECTORY } from "../secrets/files.ts";

const MASTERS = 4;
/** One under sshd's MaxSessions, since a session outlasts its ssh by a moment. */
const SEATS = 9;
const IDLE_SECONDS = 60;

/** Each master has a queue: ssh processes append their IDs, which orders them without a lock. "-ID" leaves it. */
const TAKE_SEAT = `folder=$1 master=$1/$2-$3 previous=$1/$2-$(($3 - 1))
queue=$master.queue
umask 077
[ -d "$folder" ] || mkdir "$folder" 2>/dev/null
[ -O "$folder" ] && [ ! -L "$folder" ] || exit 1

lists() { case " $1" in *" $2 "*) ;; *) return 1 ;; esac; }
read_queue() { entries=; [ ! -f "$1" ] || read -r entries <"$1"; entries="$entries "; }
is_running() {
  kill -0 "$1" 2>/dev/null || return 1
  [ -d /proc/self ] || return 0
  read -r _ name state _ 2>/dev/null <"/proc/$1/stat" && [ "$name" = "(ssh)" ] && [ "$state" != Z ]
}
is_up() {
  for socket in "$master"-*.s; do
    [ -S "$socket" ] && ssh -F /dev/null -S "$socket" -O check master 2>/dev/null && return 0
  done
  return 1
}
count_ahead() {
  ahead=0
  read_queue "$queue"
  for pid in $entries; do
    case $pid in "$PPID") break ;; -*) continue ;; esac
    if is_running "$pid" && ! lists "$entries" "-$pid"; then ahead=$((ahead + 1)); fi
  done
}

# ssh runs this for each master in turn, and all over again if its config asks for a second pass.
if [ "$3" -gt 1 ]; then
  read_queue "$previous.queue"
  lists "$entries" "-$PPID" || exit 1
fi
is_up || find "$queue" -mmin +1 -delete 2>/dev/null
read_queue "$queue"
lists "$entries" "$PPID" && exit 1

printf '%s ' "$PPID" >>"$queue"
count_ahead
if [ "$ahead" -ge ${SEATS} ]; then
  printf '%s ' "-$PPID" >>"$queue"
  exit 1
fi

# The first in the queue logs in, and becomes the master.
waits=0
while [ "$ahead" -gt 0 ] && [ "$waits" -lt 200 ] && ! is_up; do
  sleep 0.1
  waits=$((waits + 1))
  count_ahead
done
exit 0
`;

const digest = (value: unknown) => hash("sha256", JSON.stringify(value)).slice(0, 10);

/**
 * Writes the config for `ssh -F`, and returns its path in the project; or nothing, where logins cannot be shared.
 * Only connections with equal `credentials` share one.
 */
export function shareLogins(
  engines: readonly string[],
  credentials: unknown,
  onDisk: (path: string) => string,
): string | undefined {
  const hosts = engines.flatMap((engine) => {
    const name = /^ssh:\/\/(?:[^@/]*@)?(?:\[([\da-f:]+)\]|([\w.-]+))/i.exec(engine)?.slice(1).find(Boolean);
    return name ? [{ name: name.toLowerCase(), key: digest([engine, credentials]) }] : [];
  });
  const script = onDisk(`${PRIVATE_DIRECTORY}/ssh/seat-${digest(TAKE_SEAT)}.sh`);
  // Windows' ssh has no masters, and ssh's config cannot quote every path.
  if (hosts.length === 0 || !process.getuid || /["'\\\n]/.test(script)) return undefined;

  // Not TMPDIR, nor the project: a socket's path may have only 86 characters here, and %C takes 40.
  const folder = `/tmp/firsthop-ssh-${process.getuid()}`;
  const masters = hosts.flatMap(({ name, key }) =>
    Array.from({ length: MASTERS }, (_, index) => [
      `Match originalhost ${name} exec "exec sh '${script.replaceAll("%", "%%")}' ${folder} ${key} ${index + 1}"`,
      `  ControlPath ${folder}/${key}-${index + 1}-%C.s`,
      "  ControlMaster auto",
      `  ControlPersist ${IDLE_SECONDS}`,
    ]),
  );
  const config = [...masters.flat(), "Match all", "Include ~/.ssh/config /etc/ssh/ssh_config", ""].join("\n");
  const path = `${PRIVATE_DIRECTORY}/ssh/${digest(config)}.conf`;
  writePrivately(script, TAKE_SEAT);
  writePrivately(onDisk(path), config);
  return path;
}
