#!/bin/sh
# Changes which passwords the app's user may log in with, now and after a restart. Open connections stay.
#
# Arguments: the file that start.sh reads the hashes from; the app's user; and the command that runs valkey-cli.
# Input: ACL rules on one line, such as "resetpass #<hash>". With none, the passwords in force are only saved.
set -eu
umask 077
file=$1 user=$2
shift 2
read -r rules
echo "ACL SETUSER $user $rules" | "$@" | grep -qx OK
hashes=$("$@" ACL LIST | grep "^user $user " | grep -oE '#[0-9a-f]{64}' | xargs)
# Not written again if it is the same, so that a full disk stops no deploy.
[ "$hashes" = "$(cat "$file" 2>/dev/null || :)" ] || { echo "$hashes" | dd of="$file.draft" conv=fsync 2>/dev/null && mv -f "$file.draft" "$file"; }
