#!/bin/sh
# The process of a restore's record. Once the restore has ended, it deletes the replaced data when that has expired,
# or when the disk has been nearly full at two looks in a row. Then it exits with 0.
#
# Arguments: the expiry in seconds since 1970; the least free bytes and inodes; the folders to delete.
# The stage is the name of the one file /record/stage.*. rename(2) is atomic, so an undo and the expiry cannot both win.
expiry=$1 least_bytes=$2 least_inodes=$3
shift 3
trap 'exit 143' TERM

is_disk_low() {
  stat -f -c '%a %S %d %c' /record | {
    read -r blocks block_size inodes all_inodes
    [ $((blocks * block_size)) -lt "$least_bytes" ] || { [ "$all_inodes" != 0 ] && [ "$inodes" -lt "$least_inodes" ]; }
  }
}

low=0
until [ -e /record/stage.expired ]; do
  if is_disk_low; then low=$((low + 1)); else low=0; fi
  if [ -e /record/stage.kept ] && { [ $low -ge 2 ] || [ "$(date +%s)" -ge "$expiry" ]; }; then
    mv /record/stage.kept /record/stage.expired && break
  fi
  sleep 15 &
  wait $!
done
rm -rf "$@"
