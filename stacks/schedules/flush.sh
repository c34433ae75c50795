#!/bin/sh
# shellcheck shell=busybox
# Defines a function for the script that is loaded after this one.

# flush BUSYBOX PATH calls fsync(2) on one file or folder. The official busybox's `sync PATH` would flush the whole
# host, and Debian's has no `fsync`. dd syncs its standard output, and only an opening for reading works on a folder.
flush() { "$1" dd if=/dev/null conv=fsync status=none 1<"$2"; }
