#!/bin/sh
# Copies one image's assets to the volume, drops those of images that are no longer kept, and serves all the rest.
# It runs in that image, as root, in firsthop's busybox: no program of the image's is run.
#
# Arguments:
#   1   the path of busybox
#   2   where the volume is mounted
#   3   the name of the link that the server follows
#   4   this image's ID
#   5   the IDs of all the images to keep, oldest first, with spaces between
#   6   "required" if a folder that the image lacks is an error
#   7…  pairs of a URL prefix and its folder in the image
# Output: "no-folder FOLDER" for each that the image lacks, and "no-copy ID" for each kept image that is yet to be copied.
# Exit code: 3 if a required folder is missing. Nothing has changed then.
set -eu
busybox=$1 volume=$2 link=$3 image=$4 kept=$5 need=$6
shift 6
bb() { "$busybox" "$@"; }

# The server cannot read this folder, so it never sees a copy before its links are gone.
private=$volume/private
draft=$private/draft
umask 022
bb mkdir -p "$private/images"
bb chmod 700 "$private"
bb rm -rf "$draft" "${private:?}/$link"
bb mkdir "$draft"
trap 'bb rm -rf "$draft"' EXIT

is_whole=true
while [ $# -gt 0 ]; do
  if [ -d "$2" ]; then
    bb mkdir -p "$draft$1"
    bb cp -RP "$2/." "$draft$1"
  else
    echo "no-folder $2"
    is_whole=false
  fi
  shift 2
done
[ "$is_whole" = true ] || [ "$need" != required ] || exit 3

# httpd would follow a link, and take an httpd.conf in any folder as its own. Web servers hide dotfiles.
bb find "$draft" -mindepth 1 \( -name '.*' -o -name httpd.conf -o ! -type f ! -type d \) -prune \
  -exec "$busybox" rm -rf {} +
bb chmod -R u=rwX,go=rX "$draft"
bb rm -rf "$private/images/$image"
bb mv "$draft" "$private/images/$image"

# Hard links, so the merged folder takes no room. Of two files with one name, the newer release's wins.
merged=$(bb mktemp -d "$volume/merged-XXXXXX")
for each in $kept; do
  if [ ! -d "$private/images/$each" ]; then
    echo "no-copy $each"
  elif ! errors=$(bb cp -Rlf "$private/images/$each/." "$merged" 2>&1); then
    # A name may be a file in one release and a folder in another, which must not block releases.
    case $errors in *"No space"*) echo "$errors" && exit 1 ;; esac
  fi
done
bb chmod 755 "$merged"
# By rename, so that no request finds the link missing.
bb ln -s "${merged##*/}" "$private/$link"
bb mv -f "$private/$link" "$volume/"

for each in "$volume"/merged-*; do
  [ "$each" = "$merged" ] || bb rm -rf "$each"
done
for each in "$private"/images/*; do
  case " $kept " in *" ${each##*/} "*) ;; *) bb rm -rf "$each" ;; esac
done
