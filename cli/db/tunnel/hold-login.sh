#!/bin/sh
# Runs in Postgres's container for as long as a tunnel does. It makes the tunnel's role, and drops it afterwards.
#
# Arguments: the app's role; how the name of every tunnel's role begins; the texts of create-login.sql, end-login.sql
# and drop-logins.sql; and then a command that waits for the heartbeat on its input to stop.
# Output: a line, once the role can log in.
# Variables: TUNNEL_ROLE, TUNNEL_VERIFIER, TUNNEL_DATABASE and TUNNEL_CAN_WRITE, which the SQL reads; and PGOPTIONS.
app=$1 prefix=$2 create_sql=$3 end_sql=$4 drop_sql=$5
shift 5

# run_sql TEXT DATABASE
run_sql() {
  printf '%s\n' "$1" | PGDATABASE=$2 psql -XqAt -v ON_ERROR_STOP=1 -v app="$app" -v prefix="$prefix"
}

drop_login() {
  databases=$(run_sql "$end_sql" postgres) || return
  printf '%s\n' ${databases:+"$databases"} postgres | while IFS= read -r database; do
    run_sql "$drop_sql" "$database" || exit
  done
}

# The command may be gone by the time that this script prints.
trap '' PIPE
run_sql "$create_sql" postgres >/dev/null || exit
echo ready
"$@"
# Postgres may be recovering from a crash, or another tunnel may be dropping the same roles.
for _ in 1 2 3 4 5 6 7 8 9 10; do
  drop_login && exit
  sleep 2
done
exit 1
