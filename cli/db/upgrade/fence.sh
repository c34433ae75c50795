#!/bin/sh
# Runs in the live server's container, and shuts every client out until that restarts. What was committed before is then
# all that there is. Only the superuser can still connect, by the socket on the volume.
#
# Arguments: pg_hba.conf's path; the folder of the socket on the volume.
# Variables: PGHOST, the folder of the socket that "firsthop exec" uses.
set -eu
umask 077
access_file=$1 shared_sockets=$2
# Not "peer", since the new image's user may have another ID.
echo "local all postgres trust" >"$access_file.draft"
mv -f "$access_file.draft" "$access_file"
rm -f "$PGHOST"/.s.PGSQL.5432

psql -XAtq --set=ON_ERROR_STOP=1 --host="$shared_sockets" postgres >/dev/null <<'SQL'
SET statement_timeout = '2min';
SELECT pg_reload_conf();
-- The server reloads a moment after it is asked to, and a client may be logging in just then.
SELECT pg_sleep(0.3);
DO $$ BEGIN
  LOOP
    PERFORM pg_stat_clear_snapshot();
    PERFORM pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid();
    EXIT WHEN NOT FOUND;
  END LOOP;
  IF EXISTS (SELECT FROM pg_prepared_xacts) THEN
    RAISE 'A dump would lose the prepared transactions in pg_prepared_xacts. Commit them or roll them back.';
  END IF;
END $$;
SQL
