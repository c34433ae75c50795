#!/bin/sh
# shellcheck shell=busybox
# Reports who owns a program's volumes. It runs in the program's image, as its user.
#
# Arguments: busybox's path; the prefix of where the volumes are mounted, to which 0, 1… is added; and for each volume
# the path that the program has it at.
# Prints the user's UID:GID. Then for each volume: its owner; 0 if it is empty, or else 1; and the owner of the image's
# folder, if the image has one.
busybox=$1 mount_prefix=$2 number=0
shift 2
echo "$("$busybox" id -u):$("$busybox" id -g)"
for path; do
  volume=$mount_prefix$number
  number=$((number + 1))
  owner=$("$busybox" stat -c %u "$volume")
  has_files=$("$busybox" find "$volume" -mindepth 1 -maxdepth 1 2>&1 | "$busybox" head -n 1 | "$busybox" wc -l)
  image_owner=$("$busybox" stat -L -c %u "$path" 2>/dev/null)
  echo "$owner $has_files${image_owner:+ $image_owner}"
done
