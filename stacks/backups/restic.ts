/** How restic is run, by the schedule and by the commands alike. Needs busybox's shell. */

/** restic's exit codes. */
export const NO_REPOSITORY = 10;
const LOCKED = 11;

const FIRST_ANSWER_SECONDS = 25;

/**
 * Defines `ask ARGUMENT…`, which runs restic; `reach`, which opens the repository; and `explain CODE`, which says
 * why either failed. restic would retry for a quarter of an hour. `ask` ends it once it waits 20 s between tries,
 * which is after about a minute of failures.
 */
export const RESTIC = String.raw`said=/tmp/restic-said
ask() {
  : >$said
  restic "$@" 2>>$said &
  asked=$!
  (
    waited=0
    while sleep 1 && kill -0 $asked && [ $((waited += 1)) != "$patience" ]; do
      ! grep -qE 'retrying after ([2-5][0-9][.s]|[0-9]+m[0-9])' $said || break
    done
    kill $asked || exit
    [ $waited != "$patience" ] || echo "no answer within $waited s" >>$said
    sleep 3; kill -KILL $asked
  ) >/dev/null 2>&1 9>&- &
  watcher=$!
  wait $asked 2>/dev/null; code=$?
  kill $watcher 2>/dev/null
  return $code
}
reach() { (patience=${FIRST_ANSWER_SECONDS}; ask cat config --no-lock >/dev/null); }
mentions() { grep -qiE "$1" $said; }
explain() {
  words=$(grep -vE 'signal terminated|context canceled|^Is there a repo|^[a-z0-9]+:[^ ]*$|^ *$' $said |
    sed 's/^{.*"message":"\(.*\)"}*$/\1/; s/\\n/ /g; s/\\//g; s/returned error, retrying after [^:]*/failed/' | uniq | tail -n 2 | tr '\n' ' ' | cut -c 1-400)
  if [ $1 = 12 ]; then
    echo "BACKUP_PASSWORD does not open $RESTIC_REPOSITORY. Put back the password that the repository was made with, and deploy."
    return
  elif [ $1 = ${NO_REPOSITORY} ]; then
    echo "There is no repository at $RESTIC_REPOSITORY. Check backups.repository."
    return
  elif [ $1 = ${LOCKED} ]; then
    cause="is locked by another restic. If that one was killed, the first backup after 30 minutes removes its lock."
  elif mentions 'no space left|disk full|quota|storage ?full|insufficient storage|cap exceeded'; then
    cause="is full, or the host's own disk is. Make room, or raise the bucket's quota."
  elif mentions 'access ?denied|access ?key|signature|forbidden|unauthorized|authenticat|credentials'; then
    cause="refused the credentials. Check the secrets in backups.secrets, and that they may read, write and delete."
  elif mentions 'dial tcp|no such host|connection re|no answer within|timeout|unreachable|x509|tls:'; then
    cause="cannot be reached from the host. Check backups.repository, the provider and the host's firewall."
  elif mentions 'ciphertext verification|invalid data|not found in (index|repo)|key does not exist'; then
    cause="is damaged. Later backups share its data, so run 'restic check --read-data', and mend it as that says."
  elif mentions 'Save[(]'; then
    cause="refused a write. Check that the bucket is not full, and the provider's status."
  elif [ $1 = 137 ]; then
    cause="took restic more memory than it has, it seems. Raise backups.memoryMb."
  else cause="could not be used."
  fi
  echo "The repository $RESTIC_REPOSITORY $cause restic said: $words"
}`;
