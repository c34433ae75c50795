#!/bin/sh
# Gives a volume and all that is in it to a user.
#
# Arguments: where the volume is mounted; the user's UID:GID; and "keep" if the image's folder has another owner.
set -eu
volume=$1 owner=$2 keep=${3:-}
# Docker gives an empty volume the owner of the image's folder with each new container, and the provider cannot forbid
# that before Docker 26. So a file keeps the volume from being empty.
if [ -n "$keep" ] && [ -z "$(find "$volume" -mindepth 1 | head -n 1)" ]; then touch "$volume/.firsthop-keep"; fi
# The folder itself goes last, so that a change that was cut short is made again.
find "$volume" -depth -exec chown -h "$owner" {} +
