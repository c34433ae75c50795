# By default, the lab runs the Docker of the machine's own Debian release.
ENGINE_PATH=$DEBIAN_PATH

engine_settings() { echo "\"deprecated-key-path\": \"$(engine_dir "$1")/key.json\""; }
engine_install() { apt_unpack docker.io containerd runc; }
engine_check() { :; }
