#!/bin/sh
# Lists the clusters in Postgres's volume.
#
# Arguments: where the volume is mounted.
# Prints for each: its folder, its major version, its owner, and "retired" if it is.
cd "$1" || exit
for folder in *; do
  [ -s "$folder/docker/PG_VERSION" ] || continue
  retired=''
  [ ! -e "$folder/docker/retired" ] || retired=' retired'
  echo "$folder $(cat "$folder/docker/PG_VERSION") $(stat -c %u "$folder")$retired"
done
