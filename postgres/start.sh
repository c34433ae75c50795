#!/bin/sh
# Starts Postgres. It stands in for the image's entry point, which sets a password only once, and starts empty beside
# another major version's data. This one refuses, unless an upgrade by hand left a `retired` file in that data.
#
# Arguments:
#   1   the volume's folder
#   2   "folder" if PGDATA is the data's folder, or "link" if it is to be a link to the folder of the image's major version
#   3   the options for initdb
#   4   the app's role
#   5   the app's database
#   6   where to write pg_hba.conf
#   7   the most private memory that one process may take, in kB
#   8   the file with the SCRAM verifier of the app's password, which a deploy writes
#   9…  the server's arguments
# Variables: PGDATA; POSTGRES_ACCESS, the text of pg_hba.conf; and POSTGRES_ROLE_SQL, with one statement to a line.
# A drill, whose volume has no such file, gives its text in APP_LOGIN.
set -eu
umask 077
volume=$1 pgdata_is=$2 initdb_options=$3 role=$4 database=$5 access_file=$6 process_memory_kb=$7 login_file=$8
shift 8

# Without these of the server's settings, Postgres refuses data that has slots or prepared transactions, or drops commit times.
data_options=''
for setting; do
  case ${setting%%=*} in
    wal_level | max_wal_senders | max_replication_slots | max_active_replication_origins | max_prepared_transactions | \
      max_locks_per_transaction | track_commit_timestamp) data_options="$data_options -c $setting" ;;
  esac
done

# single_user FOLDER runs the statements on its input, with no server.
single_user() {
  # shellcheck disable=SC2086 # One word for each option.
  postgres --single -D "$1" $data_options -c exit_on_error=on -c log_error_verbosity=terse -c log_min_error_statement=panic postgres >/dev/null
}

if [ "$pgdata_is" = link ]; then
  link=$PGDATA
  PGDATA=$volume/$(postgres -V | grep -oE '[0-9]+' | head -n 1)/docker
  # An image's own list of libraries would stay with the data, and stop the next image that lacks one.
  initdb_options="$initdb_options --set shared_preload_libraries="
fi

for other in "$volume"/*/docker; do
  if [ "$other" != "$PGDATA" ] && [ -e "$other/PG_VERSION" ] && [ ! -e "$other/retired" ]; then
    echo "The volume holds the data of Postgres $(cat "$other/PG_VERSION"), which this version cannot open. Deploy that major version again, then change postgres.image and run \"firsthop db upgrade <environment>\"." >&2
    exit 1
  fi
done

if [ ! -s "$PGDATA/PG_VERSION" ]; then
  rm -rf "$PGDATA.new"
  # shellcheck disable=SC2086 # One word for each option.
  initdb --pgdata="$PGDATA.new" $initdb_options
  printf '%s\n' "CREATE ROLE $role" "CREATE DATABASE $database OWNER $role" | single_user "$PGDATA.new"
  mv "$PGDATA.new" "$PGDATA"
fi
[ "$pgdata_is" != link ] || ln -sfn "$PGDATA" "$link"

# A killed server's lock file names a process ID that may be in use again in the new container.
rm -f "$PGDATA/postmaster.pid" "$PGDATA/retired"
printf '%s\n' "$POSTGRES_ACCESS" >"$access_file"
login=${APP_LOGIN:-$(cat "$login_file" 2>/dev/null || :)}
printf '%s\n' "$POSTGRES_ROLE_SQL" ${login:+"ALTER ROLE $role PASSWORD '$login'"} | single_user "$PGDATA"
# shellcheck disable=SC3045 # dash, bash and busybox all have -d.
ulimit -d "$process_memory_kb"
exec postgres "$@"
