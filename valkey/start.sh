#!/bin/sh
# Starts Valkey. Its config arrives in $VALKEY_CONFIG, as Docker cannot copy a file into a read-only container.
#
# Arguments: where to write the config; the operator's password, which is new at each start and never leaves the
# container; the password of the user who takes backups; that user's socket; and the file with the hashes of the app's
# passwords, which a deploy writes. A drill, whose volume has no such file, gives its text in $APP_LOGIN.
set -eu
umask 077
config=$1 operator_file=$2 backup_file=$3 socket=$4 login_file=$5
new_password() { head -c 32 /dev/urandom | sha256sum | cut -c 1-64; }

new_password >"$operator_file"
backup_password=$(new_password)
# A full disk must not keep Valkey from starting.
echo "$backup_password" 1<>"$backup_file" || true
login=${APP_LOGIN:-$(cat "$login_file" 2>/dev/null || :)}
settings=$(printf '%s\n' "$VALKEY_CONFIG" | sed "s/^user app on /&${login:+$login }/")
printf '%s\nuser operator on >%s ~* &* +@all\nuser backup on >%s -@all +sync +replconf +info\n' \
  "$settings" "$(cat "$operator_file")" "$backup_password" >"$config"
exec valkey-server "$config" --unixsocket "$socket"
