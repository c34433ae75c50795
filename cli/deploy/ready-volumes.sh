#!/bin/sh
# Readies the volumes of the edge and of the tools, whichever are mounted. It runs in the tools' image, as root.
#
# Arguments:
#   1   the edge's user
#   2   the path of the busybox that serves maintenance pages, in the routes volume
#   3   the path of the reserve for a full disk, in the folder of those pages
#   4   the reserve's size in bytes
#   5   where to write the certificate of a private ACME authority
#   6…  the edge's volumes
# Variables: AUTHORITY, that certificate, or empty.
set -eu
edge_user=$1 page_server=$2 reserve=$3 reserve_bytes=$4 authority_file=$5
shift 5

# By rename, as the program may be running.
install_busybox() { cmp -s /bin/busybox "$1" || { cp /bin/busybox "$1.draft" && mv -f "$1.draft" "$1"; }; }

if [ -d /tools ]; then
  install_busybox /tools/busybox
  [ -p /tools/vitals ] || mkfifo -m 622 /tools/vitals
fi
if [ -d "${page_server%/*}" ]; then
  install_busybox "$page_server"
  mkdir -p "${reserve%/*}"
  # With no room for it, the deploy goes on.
  [ -s "$reserve" ] || head -c "$reserve_bytes" /dev/urandom >"$reserve" || :
fi
[ -z "$AUTHORITY" ] || printf '%s\n' "$AUTHORITY" >"$authority_file"
[ $# = 0 ] || chown -R "$edge_user" "$@"
