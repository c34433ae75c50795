#!/bin/sh
# Writes each secret to a file, unless that file is there.
#
# Arguments: the folder, and the files' names.
# Variables: SECRET_0, SECRET_1… are their values. By number, because a shell cannot read a variable with a dot in its name.
set -e
cd "$1"
shift
number=0 value=''
for name; do
  eval "value=\$SECRET_$number"
  number=$((number + 1))
  [ -e "$name" ] || { printf %s "$value" >.draft; mv -f .draft "$name"; }
done
