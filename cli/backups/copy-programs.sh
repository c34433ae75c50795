#!/bin/sh
# Runs in another image, and copies programs out of it for the agent. Each gets a folder with its libraries and their
# loader, so that it runs on an image with another C library.
#
# Arguments: the folder to fill, then the programs' names.
set -eu
umask 022
programs=$1
shift
# On Debian the client programs on PATH are wrappers. The real ones are beside the server.
if server=$(command -v postgres); then PATH=${server%/*}:$PATH; fi

for name; do
  program=$(command -v "$name") || { echo "The image has no $name on its PATH." >&2 && exit 1; }
  draft=$programs/$name.draft
  rm -rf "$draft"
  mkdir "$draft"
  cp -L "$program" "$draft/$name"
  for loader in /lib/ld-musl-*.so.1 /lib64/ld-linux-*.so.* /lib/ld-linux-*.so.*; do
    # A static program lists no libraries, and needs no loader.
    libraries=$("$loader" --list "$program" 2>/dev/null | grep '=> /') || continue
    cp -L "$loader" "$draft/loader"
    echo "$libraries" | while read -r library _ path _; do cp -L "$path" "$draft/${library##*/}"; done
    break
  done
  [ ! -e /etc/ssl/certs/ca-certificates.crt ] || cp -L /etc/ssl/certs/ca-certificates.crt "$draft"
  rm -rf "${programs:?}/$name"
  mv "$draft" "$programs/$name"
done
