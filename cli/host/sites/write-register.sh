#!/bin/sh
# Writes an edition of the register, unless another deploy has written that one, and removes the earlier ones.
#
# Arguments: the register's folder; the edition's number; and a name for the draft that no other deploy uses.
# Variables: SITES, the edition's text.
set -eu
directory=$1 edition=$2 draft=$3
mkdir -p "$directory"
cd "$directory"
trap 'rm -f "$draft"' EXIT
printf %s "$SITES" >"$draft"
# link(2) is atomic and fails with EEXIST, so the first deploy to write this edition wins.
ln "$draft" "$edition" 2>/dev/null || exit 0
for other in [0-9]*; do [ "$other" -ge "$edition" ] || rm -f "$other"; done
