# Installs the programs that only the tests on the lab need, and puts them on PATH.
lab_install
apt_install chromium openssh-client openssl libwrap0
apt_unpack pebble openssh-server docker-registry prometheus
for program in "$OPENTOFU" "$ACTIONLINT" "$RESTIC" "$RCLONE" "$NTFY"; do conda_use "$program"; done
conda_install "$NODE_24"
FIRSTHOP_NODE_24=$(conda_prefix "$NODE_24")/bin/node
export FIRSTHOP_NODE_24 FIRSTHOP_BUSYBOX=${FIRSTHOP_BUSYBOX:-$TOOLS/debian/bin/busybox} PATH=$PATH:$DEBIAN_PATH
