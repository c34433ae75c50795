#!/bin/sh
# Lets these addresses in as the app's role whatever password they give, until the next call or restart.
#
# Arguments: pg_hba.conf's path; the database; the role; and the addresses, if any.
# Variables: POSTGRES_ACCESS, the usual text of pg_hba.conf.
set -eu
umask 077
file=$1 database=$2 role=$3
shift 3
wanted=$(
  for address; do echo "host $database $role $address/32 trust"; done
  printf '%s\n' "$POSTGRES_ACCESS"
)
[ "$wanted" != "$(cat "$file")" ] || exit 0
printf '%s\n' "$wanted" >"$file.draft"
mv -f "$file.draft" "$file"
# The server reloads a moment after it is asked to.
PGOPTIONS='-c statement_timeout=0 -c transaction_timeout=0' psql -XAtq -c 'SELECT pg_reload_conf()' -c 'SELECT pg_sleep(0.2)' postgres >/dev/null
