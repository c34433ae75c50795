#!/bin/sh
# Saves the verifier of a role's present password where start.sh finds it.
#
# Arguments: the file; the role; and "always", or "first" to leave a file that is there.
set -eu
umask 077
file=$1 role=$2 when=$3
[ "$when" = always ] || [ ! -s "$file" ] || exit 0
verifier=$(psql -XAtc "SELECT rolpassword FROM pg_authid WHERE rolname = '$role'" postgres)
# Not written again if it is the same, so that a full disk stops no deploy.
[ "$verifier" != "$(cat "$file" 2>/dev/null || :)" ] || exit 0
echo "$verifier" | dd of="$file.draft" conv=fsync 2>/dev/null
mv -f "$file.draft" "$file"
