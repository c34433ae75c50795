#!/bin/sh
# Moves data between folders for a restore. Each command may be cut off at any point, and then run again.
#
#   copy FROM TO                           makes TO the same as FROM
#   rename LIVE INCOMING REPLACED TO       moves LIVE to REPLACED and INCOMING to TO, which may be LIVE, within one volume
#   rename_back LIVE INCOMING REPLACED TO  undoes that, however far it got
#   share_owner FOLDER                     gives its parent, and the files in that, to the owner of FOLDER
#   major FOLDER…                          prints for each cluster of Postgres its major version
#   measure FOLDER…                        prints for each the bytes of whole blocks, and the inodes, that a copy takes
set -eu

copy() {
  mkdir -p "$2"
  cd "$1"
  find "$2" -mindepth 1 -maxdepth 1 -exec rm -rf {} +
  cp -a . "$2"
  # cp keeps all but the times of symbolic links.
  # shellcheck disable=SC2016
  find . -type l -exec sh -ec 'for link; do touch -h -d "@$(stat -c %Y "$link")" "$0/$link"; done' "$2" {} +
  sync -f "$2"
}

rename() {
  mkdir -p "$1"
  mv "$1" "$3"
  mv "$2" "$4"
  sync -f "$4"
}

rename_back() {
  [ -e "$3" ] || return 0
  if [ ! -e "$2" ] && [ -e "$4" ]; then mkdir -p "${2%/*}" && mv "$4" "$2"; fi
  # If LIVE is there now, it is what a server made of the gap between the two moves.
  rm -rf "$1"
  mv "$3" "$1"
  sync -f "$1"
}

share_owner() {
  find "${1%/*}" -maxdepth 1 \( -path "${1%/*}" -o ! -type d \) -exec chown -h "$(stat -c %u:%g "$1")" {} +
}

major() {
  for folder; do cat "$folder/PG_VERSION" 2>/dev/null || echo none; done
}

# A sparse file counts at its full length, as its copy has, and hard links count once.
measure() {
  for folder; do
    find "$folder" -exec stat -c '%i %s' {} + 2>/dev/null | awk -v block="$(stat -f -c %S "$folder")" '
      !seen[$1]++ { inodes++; blocks += int(($2 + block - 1) / block) }
      END { printf "%.0f %.0f\n", blocks * block, inodes }'
  done
}

"$@"
