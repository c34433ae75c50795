# Installs the programs that only the tests on the lab need, and puts them on PATH.
lab_install
apt_install chromium openssh-client openssl libwrap0
apt_unpack pebble openssh-server docker-registry
conda_use "$OPENTOFU"
export PATH=$PATH:$DEBIAN_PATH
