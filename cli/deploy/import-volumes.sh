#!/bin/sh
# Replaces a volume's files with those of others. Where several have a file, the newest wins.
# If a copy fails, the volume is left empty and root's, as a new one is.
#
# Arguments: where the volume is mounted, and where each of the others is.
volume=$1
shift
empty_volume() { find "$volume" -mindepth 1 -maxdepth 1 -exec rm -rf {} + && chown 0:0 "$volume"; }

empty_volume || exit
for source; do
  cp -a -u "$source/." "$volume" || { empty_volume; exit 1; }
done
