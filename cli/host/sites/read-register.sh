#!/bin/sh
# Prints the number of the register's latest edition, a space and its text; or nothing, if there is none.
#
# Arguments: the register's folder.
cd "$1" 2>/dev/null || exit 0
# An edition may go between the listing and the reading.
for _ in 1 2 3 4 5 6 7 8 9; do
  latest=$(printf '%s\n' * | grep '^[0-9]*$' | sort -n | tail -n 1)
  [ -n "$latest" ] || exit 0
  text=$(cat "$latest" 2>/dev/null) && printf '%s %s\n' "$latest" "$text" && exit 0
done
exit 1
