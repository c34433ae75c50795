#!/bin/sh
# Writes a site's maintenance page and its routes, each by rename.
#
# Arguments: the routes file; the page's file; the page's length in bytes; and, to write only if the routes file still
# has a certain text, that text's SHA-256.
# Input: the page, and then the routes.
set -eu
umask 077
routes_file=$1 page_file=$2 page_bytes=$3 expected_sha256=${4:-}
draft=${page_file%/*}/$$
mkdir -p "${page_file%/*}"
trap 'rm -f "$draft".*.draft' EXIT

cat >"$draft.both.draft"
head -c "$page_bytes" "$draft.both.draft" >"$draft.page.draft"
tail -c "+$((page_bytes + 1))" "$draft.both.draft" >"$draft.routes.draft"
if [ -n "$expected_sha256" ]; then
  [ "$(cat "$routes_file" 2>/dev/null | sha256sum)" = "$expected_sha256  -" ] || exit 0
fi
mv -f "$draft.page.draft" "$page_file"
# The routes go last, as they are what turns maintenance on.
mv -f "$draft.routes.draft" "$routes_file"
