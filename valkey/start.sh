#!/bin/sh
# Starts Valkey. Its config arrives in $VALKEY_CONFIG, as Docker cannot copy a file into a read-only container.
#
# Arguments: where to write the config; the operator's password, which is new at each start and never leaves the
# container; the password of the user who takes backups; and that user's socket.
set -eu
umask 077
config=$1 operator_file=$2 backup_file=$3 socket=$4
new_password() { head -c 32 /dev/urandom | sha256sum | cut -c 1-64; }

new_password >"$operator_file"
backup_password=$(new_password)
# A full disk must not keep Valkey from starting.
echo "$backup_password" 1<>"$backup_file" || true
printf '%s\nuser operator on >%s ~* &* +@all\nuser backup on >%s -@all +sync +replconf\n' \
  "$VALKEY_CONFIG" "$(cat "$operator_file")" "$backup_password" >"$config"
exec valkey-server "$config" --unixsocket "$socket"
