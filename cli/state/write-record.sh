#!/bin/sh
# Replaces a file with the gzip stream on its input, once all of that is on the disk.
#
# Arguments: the file.
set -eu
umask 077
dd of="$1.draft" conv=fsync 2>/tmp/dd || { cat /tmp/dd >&2 && exit 1; }
# A sender that was killed leaves half a stream.
gzip -t <"$1.draft"
mv -f "$1.draft" "$1"
