# With FIRSTHOP_LAB_ENGINE=current, the lab runs Docker 28 or later on the containerd image store.
# dockerd and containerd are unpacked from Debian's next release, whose runc needs a newer glibc, so that is conda-forge's.
CURRENT_ROOT=$TOOLS/debian-$CURRENT_ENGINE_SUITE
ENGINE_PATH=$CURRENT_ROOT/usr/sbin:$CURRENT_ROOT/usr/bin:$(conda_prefix "$RUNC")/bin:$DEBIAN_PATH

engine_settings() { echo '"features": { "containerd-snapshotter": true }'; }

# apt gets lists of its own, so the machine's sources and packages stay as they are.
engine_install() {
  local mirror work apt package
  conda_install "$RUNC"
  [ -e "$CURRENT_ROOT/.installed" ] && return
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) ||
    fail "FIRSTHOP_LAB_ENGINE=current takes Docker from Debian, and no Debian mirror is among apt's sources. Add one, or unset it."
  say "Unpacking Docker from Debian $CURRENT_ENGINE_SUITE into $CURRENT_ROOT"
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial" "$CURRENT_ROOT"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $CURRENT_ENGINE_SUITE main" >"$work/sources.list"
  apt=(apt-get -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$work" -o Acquire::Languages=none)
  quietly "${apt[@]}" update --error-on=any
  (cd "$work" && quietly "${apt[@]}" download docker.io containerd)
  for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$CURRENT_ROOT"; done
  # The link is relative, and tini is unpacked elsewhere.
  ln -sf "$TOOLS/debian/usr/bin/tini-static" "$CURRENT_ROOT/usr/bin/docker-init"
  rm -rf "$work"
  touch "$CURRENT_ROOT/.installed"
}

engine_check() {
  local version store
  read -r version store < <(lab_docker "$1" info --format '{{.ServerVersion}} {{.DriverStatus}}')
  ((${version%%.*} >= 28)) ||
    fail "the lab's current engine is Docker $version, not 28 or later. Remove $CURRENT_ROOT to fetch it again."
  [[ $store == *io.containerd.snapshotter* ]] ||
    fail "the lab's current engine, Docker $version, is not on the containerd image store. See why in $(engine_dir "$1")/dockerd.log."
}
